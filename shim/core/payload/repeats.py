"""Refuses a value that is small in memory and vast once encoded, because it holds the same parts many times.

JSON and msgpack write a shared part out each time, and neither encoder can be told to stop at a size.
"""

import dataclasses
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from gc import get_referents
from operator import length_hint
from typing import Any

from shim.core.errors import PayloadError

_ATOMS = frozenset({str, bytes, int, float, bool, type(None)})
_PLAIN = _ATOMS | {list, tuple, dict, set, frozenset}
_FEW = 32
_SMALL = 2**22
_DEEP = 100


def check_repeats(value: object, limit: int) -> None:
    """Raise `PayloadError` if the repeats alone would take more than `limit` bytes."""
    if type(value) in _ATOMS or _is_small(value):
        return
    sizes = _Sizes()
    with suppress(RecursionError):  # The encoder says that it is too deep.
        sizes.of(value)
    if sizes.repeated > limit:
        raise PayloadError(
            f"it holds the same parts so many times that it would pass the limit of {limit:,} bytes. "
            "Pass each part once, or store the data elsewhere and pass a reference"
        )


def _is_small(value: object) -> bool:
    """A quick yes for nearly every value. `get_referents` opens a whole level of containers in one call."""
    level = get_referents(value)
    if len(level) <= _FEW:
        level = get_referents(*level)
        if len(level) <= _FEW and _ATOMS.issuperset(map(type, level)):
            return True
    level, size = [value], 0
    for _ in range(_DEEP):
        if not _PLAIN.issuperset(map(type, level)):
            return False
        size += sum(map(length_hint, level))
        if size > _SMALL:
            return False
        if not (level := get_referents(*level)):
            return True
    return False


class _Sizes:
    """Measures each part once. Its sizes are the least that an encoding takes."""

    def __init__(self) -> None:
        self.repeated = 0
        self._known: dict[int, int] = {}

    def of(self, value: object) -> int:
        if value is None or isinstance(value, int):
            return 1
        if isinstance(value, float):
            return 5
        if (size := self._known.get(id(value))) is not None:
            self.repeated += size
            return size
        self._known[id(value)] = 0  # The encoder refuses a value that contains itself.
        size = len(value) + 1 if isinstance(value, (str, bytes, bytearray)) else 1
        for part in _parts(value):
            size += self.of(part)
        self._known[id(value)] = size
        return size


def _parts(value: Any) -> Iterable[object]:
    if isinstance(value, (str, bytes)):
        return ()
    if isinstance(value, dict):
        return (*value, *value.values())
    if isinstance(value, (list, tuple, set, frozenset, deque)):
        return value
    if dataclasses.is_dataclass(type(value)):
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.init]
    if hasattr(type(value), "model_fields_set"):  # It is a pydantic model.
        return list(vars(value).values())
    return ()
