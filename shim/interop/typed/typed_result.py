"""Makes the `AsyncResult` of a native task's call give the declared type, where a backend has plain data."""

from collections.abc import Callable
from functools import cache
from typing import Any


def with_conversion(result: Any, convert: Callable[[Any], Any]) -> Any:
    """An overridden `apply_async` may give anything, which is then left as it is."""
    if hasattr(result, "maybe_throw"):
        if not hasattr(result, "_as_declared"):
            result.__class__ = _converting(result.__class__)
        result._as_declared = convert
    return result


@cache
def _converting(plain: Any) -> type:
    def get(self: Any, *args: Any, **kwargs: Any) -> Any:
        value = plain.get(self, *args, **kwargs)
        # A native task cannot return an exception, and a result that is ignored is None.
        return value if value is None or isinstance(value, BaseException) else self._as_declared(value)

    def read(self: Any) -> Any:
        has_succeeded = self.successful()
        value = plain.result.fget(self)
        return self._as_declared(value) if has_succeeded else value

    def reduce(self: Any) -> Any:
        rebuild, *rest = plain.__reduce__(self)
        return (plain if rebuild is type(self) else rebuild, *rest)

    result = property(read)
    members = {"get": get, "wait": get, "result": result, "info": result, "__reduce__": reduce}
    return type(plain.__name__, (plain,), {"__module__": plain.__module__, **members})
