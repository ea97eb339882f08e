"""Makes `import celery` give `shim.compat`, for code whose imports you cannot change."""

import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from shim.compat.mode import is_bridged
from shim.core.errors import ConfigError

ROOT = "shim.compat"
# First on PYTHONPATH, this folder has the effect of `alias()` in any Python process.
SEARCH_PATH = Path(__file__).with_name("search_path")


def alias() -> None:
    """From now on `celery.X` is the module `shim.compat.X`. Call it before anything imports Celery."""
    if is_bridged():  # The two names already give the same classes: real Celery's.
        return
    compat = sys.modules[ROOT]
    if sys.modules.get("celery", compat) not in (compat, None):
        raise ConfigError(
            "Real Celery is already imported, so `celery` cannot mean shim.compat. Call shim.compat.alias() "
            "before any import of it, or start the program with `shim exec -- COMMAND`."
        )
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    sys.modules["celery"] = compat


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != "celery":
            return None
        from shim.compat.table import why_absent
        from shim.compat.table.offered import OFFERED

        # Returning None would let Python load a second copy of a module from shim.compat's folder.
        if inner not in OFFERED:
            raise ModuleNotFoundError(why_absent(name), name=name)
        return ModuleSpec(name, _SameModule(f"{ROOT}.{inner}".rstrip(".")))

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """OpenTelemetry instruments Celery only if it finds the distribution."""
        if context and (context.name or "").lower() == "celery":
            from importlib.metadata import Distribution

            yield Distribution.at(SEARCH_PATH / "celery.dist-info")


class _SameModule(Loader):
    def __init__(self, real_name: str) -> None:
        self._real_name = real_name

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = import_module(self._real_name)
        self._real_spec = module.__spec__
        return module

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self._real_spec  # Python has just replaced it with the alias's.


_finder = _Finder()
