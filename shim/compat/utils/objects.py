"""Helpers for classes and attributes."""

from collections.abc import Callable, Collection
from functools import reduce
from operator import getitem
from types import SimpleNamespace
from typing import Any


class Bunch(SimpleNamespace):
    """An object made of its keyword arguments."""


def mro_lookup(
    cls: type, attr: str, stop: Collection[type] | None = None, monkey_patched: Collection[str] | None = None
) -> type | None:
    """The first class that defines `attr`, looking no further than those in `stop`.

    A class in `stop` counts only if its `attr` was patched in from a module not in `monkey_patched`.
    """
    for base in cls.__mro__:
        if stop and base in stop:
            origin = getattr(vars(base).get(attr), "__module__", None)
            return base if origin and origin not in (monkey_patched or ()) else None
        if attr in vars(base):
            return base
    return None


class FallbackContext:
    """Gives `provided` if there is one, else enters `fallback(*args, **kwargs)`."""

    def __init__(self, provided: Any, fallback: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        self.provided = provided
        self._open: Callable[[], Any] = lambda: fallback(*args, **kwargs)

    def __enter__(self) -> Any:
        if self.provided is not None:
            return self.provided
        self._context = self._open()
        return self._context.__enter__()

    def __exit__(self, *exc_info: object) -> Any:
        return self._context.__exit__(*exc_info) if self.provided is None else None


class getitem_property:
    """An attribute that stands for a key of the object, or for a dotted path of keys."""

    def __init__(self, keypath: str, doc: str | None = None) -> None:
        *self.path, self.key = keypath.split(".")
        self.__doc__ = doc

    def __get__(self, obj: Any, owner: type | None = None) -> Any:
        return self if obj is None else reduce(getitem, self.path, obj).get(self.key)

    def __set__(self, obj: Any, value: Any) -> None:
        reduce(getitem, self.path, obj)[self.key] = value
