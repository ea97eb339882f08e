"""Stand-ins for objects that are only known later, such as the current app."""

import math
import operator
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


class _Forwarded(str):
    """A class's own `__doc__` or `__module__`, which an instance takes from the real object instead."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, proxy: "Proxy | None", owner: type) -> Any:
        if proxy is None:
            return str(self)
        return proxy._proxy_own.get(self.name) or getattr(proxy._get_current_object(), self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class Proxy:
    __doc__ = _Forwarded("Behaves as whatever `local(*args, **kwargs)` returns at each use.")
    __module__ = _Forwarded(__name__)
    __slots__ = ("__weakref__", "_proxy_call", "_proxy_own")

    def __init__(
        self,
        local: Callable[..., Any],
        args: tuple[Any, ...] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        name: str | None = None,
        __doc__: str | None = None,
    ) -> None:
        object.__setattr__(self, "_proxy_call", (local, args or (), kwargs or {}))
        object.__setattr__(self, "_proxy_own", {"__name__": name, "__doc__": __doc__})

    def _get_current_object(self) -> Any:
        local, args, kwargs = self._proxy_call
        return local(*args, **kwargs)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """What `isinstance` looks at."""
        return self._get_current_object().__class__

    def __getattr__(self, name: str) -> Any:
        if name == "__name__" and self._proxy_own[name]:
            return self._proxy_own[name]
        return getattr(self._get_current_object(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._get_current_object(), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._get_current_object(), name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._get_current_object()(*args, **kwargs)

    def __enter__(self) -> Any:
        return self._get_current_object().__enter__()

    def __exit__(self, *exc_info: object) -> Any:
        return self._get_current_object().__exit__(*exc_info)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._get_current_object().__reduce_ex__(protocol)


def _forward(name: str, operation: Callable[..., Any]) -> None:
    def method(self: Proxy, *args: Any) -> Any:
        return operation(self._get_current_object(), *args)

    setattr(Proxy, f"__{name}__", method)


_OPERATORS = (
    "lt le eq ne gt ge getitem setitem delitem contains add sub mul floordiv truediv mod pow "
    "lshift rshift and xor or neg pos abs invert index"
)
for _name in _OPERATORS.split():
    _forward(_name, getattr(operator, f"__{_name}__"))
for _builtin in (repr, str, bool, dir, hash, len, iter, int, float, complex, divmod, format, math.trunc):
    _forward(_builtin.__name__, _builtin)


class PromiseProxy(Proxy):
    __doc__ = _Forwarded("A proxy that makes its object once, at first use.")
    __module__ = _Forwarded(__name__)
    __slots__ = ()

    def _get_current_object(self) -> Any:
        own = self._proxy_own
        if "object" not in own:
            own["object"] = Proxy._get_current_object(self)
            for callback, args, kwargs in own.pop("waiting", ()):
                callback(*args, **kwargs)
        return own["object"]

    def __evaluated__(self) -> bool:
        return "object" in self._proxy_own

    def __evaluate__(self) -> Any:
        return self._get_current_object()

    __maybe_evaluate__ = __evaluate__

    def __then__(self, fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call `fun` once the object exists."""
        if self.__evaluated__():
            return fun(*args, **kwargs)
        self._proxy_own.setdefault("waiting", []).append((fun, args, kwargs))
        return None


def maybe_evaluate(obj: Any) -> Any:
    return obj.__evaluate__() if issubclass(type(obj), PromiseProxy) else obj


def try_import(module: str, default: Any = None) -> Any:
    try:
        return import_module(module)
    except ImportError:
        return default
