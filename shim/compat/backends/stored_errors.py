"""Exceptions to and from their stored form. Reading one imports nothing, and builds only exceptions."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from kombu.utils.encoding import safe_repr

from shim.compat.exceptions import SecurityError


def celery_name(module: str) -> str:
    """Stored data names Celery's modules, so that services still on Celery can read it."""
    return f"celery.{module.removeprefix('shim.compat.')}" if module.startswith("shim.compat.") else module


def compat_name(module: str) -> str:
    return f"shim.compat.{module.removeprefix('celery.')}" if module.startswith("celery.") else module


def describe(error: BaseException, encode: Callable[[Any], object]) -> dict[str, Any]:
    def storable(argument: object) -> object:
        try:
            encode(argument)
        except Exception:
            return safe_repr(argument)
        return argument

    return {
        "exc_type": type(error).__qualname__,
        "exc_message": tuple(map(storable, error.args)),
        "exc_module": celery_name(type(error).__module__),
    }


def rebuild(stored: Mapping[str, Any]) -> Exception:
    """The original exception if this process has loaded its class, else a stand-in with the same name."""
    module, name = str(stored.get("exc_module")), str(stored["exc_type"])
    message = stored.get("exc_message", ())
    args = tuple(message) if isinstance(message, list | tuple) else (message,)
    if cls := _loaded_class(module, name):
        # A constructor may take other arguments than those that it leaves in `args`.
        for build in (cls, lambda *args: cls.__new__(cls)):
            with suppress(Exception):
                error = build(*args)
                error.args = args
                str(error)
                return error
    return _stand_in(module, name)(*args)


def _loaded_class(module: str, name: str) -> type[Exception] | None:
    found: Any = sys.modules.get(compat_name(module))
    for part in name.split("."):
        # Plain getattr would run a lazy module's imports, and any property on the way.
        if found is None or (found := inspect.getattr_static(found, part, None)) is None:
            return None
    if not (issubclass(type(found), type) and issubclass(found, BaseException)):
        raise SecurityError(f"Expected an exception class in the stored result, got {module}.{name}.")
    # A stored SystemExit or KeyboardInterrupt must not end the process that reads it.
    return found if issubclass(found, Exception) else None


@lru_cache(maxsize=256)
def _stand_in(module: str, name: str) -> type[Exception]:
    return type(name if name.isprintable() else ascii(name), (Exception,), {"__module__": module})
