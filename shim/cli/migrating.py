"""What `shim route` and `shim drain` share."""

from typing import Any

from shim import App, ConfigError
from shim.cli.loading import load_app, load_native


def load_with_tasks(app_path: str | None) -> Any:
    """A compat or bridged app with its task modules imported, as a worker has it."""
    app = load_app(app_path)
    if isinstance(app, App):
        raise ConfigError(
            f"{app_path!r} is a native app, which has no Celery side. Name the Celery app with -A."
        )
    load_native(app_path)
    app.loader.import_default_modules()
    return app
