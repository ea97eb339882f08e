"""Converters from unpacked values to annotations. Without pydantic, a value can only be checked."""

import functools
import re
from typing import Any, Protocol

from shim.core.payload import annotations, carried, mapping_keys

_OLDEST_PYDANTIC = (2, 8)

PYDANTIC_FIX = "install shim's `pydantic` extra (pydantic {}.{} or later)".format(*_OLDEST_PYDANTIC)


class Converter(Protocol):
    is_opaque: bool
    """Whether the type is a class that cannot be built from data, such as a database session."""
    may_alter: bool
    """Whether a value of this very type could be rebuilt as something else."""
    holds_secret: bool
    """Whether one of pydantic's secret types may be somewhere in it."""

    def __call__(self, value: Any) -> Any: ...


class Check:
    """Stands in for pydantic. It lets through only a value that already has the declared type."""

    may_alter = True

    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation
        self.is_carried = carried.is_carried(annotation)
        self.is_opaque = carried.is_opaque(annotation)
        self.holds_secret = not (self.is_carried or self.is_opaque)

    def __call__(self, value: Any) -> Any:
        if value is None or carried.fits(self._annotation, value):
            return value
        raise TypeError(f"to convert the {type(value).__name__} that it travels as, {PYDANTIC_FIX}")


def is_needed(annotation: Any) -> bool:
    return annotation is not annotations.UNRESOLVED and not annotations.is_plain(annotation)


def converter(annotation: Any) -> Converter | None:
    if not is_needed(annotation):
        return mapping_keys.converter(annotation)
    if not has_pydantic():
        return Check(annotation)
    from shim.core.payload import validators

    return validators.validator(annotation)


def has_pydantic() -> bool:
    return pydantic_version() >= _OLDEST_PYDANTIC


@functools.cache
def pydantic_version() -> tuple[int, ...]:
    try:
        import pydantic
    except ImportError:
        return ()
    return tuple(map(int, re.findall(r"\d+", pydantic.VERSION)[:2]))
