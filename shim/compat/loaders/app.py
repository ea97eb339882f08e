"""The loader of an app that you create."""

from shim.compat.loaders.base import BaseLoader


class AppLoader(BaseLoader):
    """Reads only the configuration that it is pointed at."""
