"""Stops a standalone process in which some modules use shim.compat and others real Celery.

The two would fail each other in silence: a task missing from the registry, a chain that drops a step,
an `except` clause or a signal handler that is never reached.
"""

import functools
import os
import sys
from types import FunctionType, ModuleType
from typing import Any

from shim.core.errors import ConfigError

_SHOWN = 20
_COMPAT = "shim.compat"

_modules_checked = 0


def check() -> None:
    """Costs next to nothing unless real Celery is loaded and modules were imported since the last call."""
    global _modules_checked
    if len(sys.modules) == _modules_checked:
        return
    if getattr(sys.modules.get("celery"), "__name__", None) == "celery":  # Not the alias.
        modules = _programs_modules()
        unswapped = [name for name, module in modules.items() if _uses(module, "celery")]
        if unswapped and (swapped := [name for name, module in modules.items() if _uses(module, _COMPAT)]):
            raise ConfigError(
                f"This process is half swapped. Real Celery is used by {_list(unswapped)}, and shim.compat by "
                f"{_list(swapped)}. Either set SHIM_BRIDGE=1, so that both run side by side, or finish the swap: "
                "`shim swap PATH` for your own code, `shim exec -- COMMAND` for packages that you do not own, "
                "and `shim` for the `celery` command. See migration_guide/troubleshooting.md."
            )
    _modules_checked = len(sys.modules)


def _programs_modules() -> dict[str, ModuleType]:
    allowed = os.environ.get("SHIM_ALLOW_CELERY", "").replace(",", " ").split()
    exempt = tuple(f"{name}." for name in ("celery", "shim", *allowed))
    return {
        name: module
        for name, module in list(sys.modules.items())
        if issubclass(type(module), ModuleType)
        and not f"{name}.".startswith(exempt)
        and "@pytest_ar" not in _contents(module)  # A test may well compare the two.
    }


def _contents(module: ModuleType) -> dict[str, Any]:
    return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]


def _uses(module: ModuleType, package: str) -> bool:
    return any(f"{_home(value)}.".startswith(f"{package}.") for value in list(_contents(module).values()))


def _home(value: object) -> object:
    """The module that a value comes from. A lazy object is asked nothing, as that would wake it."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return _contents(value).get("__name__")  # type: ignore[arg-type]
    return getattr(value if issubclass(kind, (type, FunctionType)) else kind, "__module__", None)


def _list(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(sorted(names)[:_SHOWN]) + more


def watch_celery() -> None:
    """Make real Celery's apps check too, should there be any. Its worker never calls compat otherwise."""
    if not _guard_celery():
        sys.meta_path.insert(0, _Watcher())


def _guard_celery() -> bool:
    app_class: Any = getattr(sys.modules.get("celery.app.base"), "Celery", None)
    if app_class is None or app_class.__module__ != "celery.app.base":
        return False
    finalize = app_class.finalize

    @functools.wraps(finalize)
    def checked(*args: Any, **kwargs: Any) -> Any:
        check()
        return finalize(*args, **kwargs)

    app_class.finalize = checked
    return True


class _Watcher:
    """Finds no module. Making an app imports its fixups and loader, which gives this its chance."""

    done = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if not self.done and name.startswith("celery."):
            self.done = _guard_celery()
