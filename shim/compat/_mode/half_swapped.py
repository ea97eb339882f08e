"""Stops a standalone process in which some modules use shim.compat and others real Celery.

The two would fail each other in silence: a task missing from the registry, a chain that drops a step,
an `except` clause or a signal handler that is never reached.
"""

import functools
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from shim.core.errors import ConfigError
from shim.launch import comes_from, is_celery_real

_SHOWN = 20
_COMPAT = "shim.compat"
_CELERY_APP = "celery.app.base"
_PYTEST_MARK = "@pytest_ar"  # pytest leaves this name in each test module.

_modules_checked = 0


def check() -> None:
    """It costs next to nothing unless real Celery is loaded and modules were imported since the last call."""
    global _modules_checked
    if len(sys.modules) == _modules_checked:
        return
    if is_celery_real():
        modules = _programs_modules()
        unswapped = [name for name, module in modules.items() if _uses(module, "celery")]
        if unswapped and (swapped := [name for name, module in modules.items() if _uses(module, _COMPAT)]):
            raise ConfigError(
                f"This process is half swapped. Real Celery is used by {_list(unswapped)}, and shim.compat "
                f"by {_list(swapped)}. Either set SHIM_BRIDGE=1, so that both run side by side, or finish "
                "the swap: `shim swap PATH` for your own code, `shim exec -- COMMAND` for packages that you "
                "do not own and for launchers such as opentelemetry-instrument, and `shim` for the `celery` "
                "command. See migration_guide/troubleshooting.md."
            )
    _modules_checked = len(sys.modules)


def _programs_modules() -> dict[str, ModuleType]:
    allowed = os.environ.get("SHIM_ALLOW_CELERY", "").replace(",", " ").split()
    exempt = tuple(f"{name}." for name in ("celery", "shim", *allowed))
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if issubclass(type(module), ModuleType)
        and not f"{name}.".startswith(exempt)
        and _PYTEST_MARK not in _contents(module)  # A test may well compare the two.
    }


def _contents(module: ModuleType) -> dict[str, object]:
    """`vars` would make a lazy module load."""
    contents: dict[str, object] = object.__getattribute__(module, "__dict__")
    return contents


def _uses(module: ModuleType, package: str) -> bool:
    return any(comes_from(value, package) for value in list(_contents(module).values()))


def _list(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(sorted(names)[:_SHOWN]) + more


def watch_celery() -> None:
    """Make real Celery's apps check too, now or once it is imported. Its calls never pass through compat."""
    if module := sys.modules.get(_CELERY_APP):
        _guard(module)
    else:
        sys.meta_path.insert(0, _Watcher())


def _guard(module: ModuleType) -> None:
    finalize = module.Celery.finalize

    @functools.wraps(finalize)
    def checked(*args: object, **kwargs: object) -> object:
        check()
        return finalize(*args, **kwargs)

    module.Celery.finalize = checked


class _Watcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _CELERY_APP and is_celery_real() else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_guard(module: ModuleType) -> None:
                execute(module)
                _guard(module)

            spec.loader.exec_module = execute_and_guard  # type: ignore[method-assign]
        return spec
