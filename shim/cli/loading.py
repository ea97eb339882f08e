"""Finds the app that `-A` names."""

import importlib
import os
import sys
from types import ModuleType
from typing import Any

from shim import App, ConfigError

_COMPAT_MODULES = ("shim.compat.app.base", "celery.app.base")


def load_app(path: str | None) -> Any:
    """A native `App` or a `Celery`, from `package`, `module`, `module:attribute` or `module.attribute`."""
    if not path or not path.strip():
        raise ConfigError("Name the app with -A, as in: shim -A proj.tasks:app worker")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    name, _, attribute = path.strip().partition(":")
    if name.endswith(".py") and os.path.isfile(name):
        name = os.path.relpath(name).removesuffix(".py").replace(os.sep, ".")
    found: Any = _import(name)
    if found is None and not attribute:
        name, _, attribute = name.rpartition(".")
        found = _import(name)
    if found is None:
        raise ConfigError(
            f"Cannot import {path!r} from {os.getcwd()}. Check -A, or run from the project's folder."
        )
    for part in filter(None, attribute.split(".")):
        if not hasattr(found, part):
            raise ConfigError(f"{name} has no {attribute!r}. Check -A.")
        found = getattr(found, part)
    app = _app_in(found) if isinstance(found, ModuleType) else found
    if not _is_app(app):
        raise ConfigError(f"{path!r} is not an app, and holds none. Name one as module:attribute.")
    return app


def load_native(path: str | None) -> App:
    """The core app, or the one beneath a compat app."""
    app = load_app(path)
    if not isinstance(app, App) and not hasattr(type(app), "native") and not hasattr(app, "native"):
        raise ConfigError(f"{path!r} is Celery's own app. Swap its import: from shim.compat import Celery")
    return app if isinstance(app, App) else app.native


def _import(name: str) -> ModuleType | None:
    """None only if the module itself is missing. An error inside it is the user's to see."""
    if not all(name.split(".")) or "/" in name:
        return None
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise


def _is_app(value: object) -> bool:
    celery_classes = (sys.modules[name].Celery for name in _COMPAT_MODULES if name in sys.modules)
    return issubclass(type(value), (App, *celery_classes))


def _app_in(module: ModuleType) -> Any:
    for name in ("app", "celery"):
        if _is_app(value := getattr(module, name, None)):
            return value
    inner = _import(f"{module.__name__}.celery") if hasattr(module, "__path__") else None
    if inner and (app := _app_in(inner)):
        return app
    apps = [value for value in vars(module).values() if _is_app(value)]
    # A compat app's workers also run the tasks of its `.native`.
    return next((app for app in apps if not isinstance(app, App)), apps[0] if apps else None)
