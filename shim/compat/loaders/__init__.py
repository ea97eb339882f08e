"""Loaders find an app's settings and import its tasks."""

from typing import Any

from shim.compat.utils.imports import import_from_cwd, symbol_by_name

LOADER_ALIASES = {"app": "shim.compat.loaders.app:AppLoader", "default": "shim.compat.loaders.default:Loader"}


def get_loader_cls(loader: Any) -> Any:
    return symbol_by_name(loader, LOADER_ALIASES, imp=import_from_cwd)
