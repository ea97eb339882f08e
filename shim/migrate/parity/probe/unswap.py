"""Undoes the swap in memory, for Celery's side: `shim.compat.X` is the module `celery.X`.

Bridged mode will not do, since its apps send swapped tasks to shim.
"""

import os
import sys
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn, SupportsIndex

_COMPAT = "shim.compat"
_COMMANDS = "shim.cli.celery_commands"


def install() -> None:
    if sys.orig_argv[1:3] == ["-m", _COMPAT]:
        _become_celery(sys.orig_argv[3:])
    sys.meta_path = _Finders([_Finder(), *sys.meta_path])


class _Finders(list[Any]):
    """Keeps the first finder first. pytest puts its own in front, and would load shim's files by itself."""

    def insert(self, index: SupportsIndex, finder: object) -> None:
        super().insert(int(index) or 1, finder)


class _Finder(Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == _COMMANDS or f"{name}.".startswith(f"{_COMPAT}.") else None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name == _COMMANDS:  # A test has started `shim worker`, or another of Celery's commands.
            vars(module)["main"] = lambda words, app, _: _become_celery(
                [*(["-A", app] if app else []), *words]
            )
            return
        sys.modules[name] = real = import_module("celery" + name.removeprefix(_COMPAT))
        if name == _COMPAT:
            vars(real)["alias"] = lambda: None


def _become_celery(arguments: list[str]) -> NoReturn:
    os.execv(sys.executable, [sys.executable, "-m", "celery", *arguments])
