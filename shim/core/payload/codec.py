"""Native payloads and results: msgpack, with extension types for a closed set of standard values.

A payload never names a class. A dataclass, enum or model travels as plain data, and the annotation
at the other end says what it becomes.
"""

import dataclasses
import sys
from collections import deque
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from enum import Enum
from functools import partial
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any, Literal, get_origin
from uuid import UUID

import msgpack

from shim.core.errors import PayloadError
from shim.core.model.effects import MAX_PAYLOAD
from shim.core.payload.repeats import check_repeats

# Tuples and sets nest by recursion, which takes far more stack than msgpack's own lists and maps.
MAX_DEPTH = 32

_TUPLE, _SET, _FROZENSET, _INT, _DECIMAL, _UUID, _DATETIME, _DATE, _TIME, _TIMEDELTA, _PATH = range(11)
_BUILDERS: dict[int, Callable[[Any], object]] = {
    _TUPLE: tuple,
    _SET: set,
    _FROZENSET: frozenset,
    _INT: lambda digits: int(digits, 16),
    _DECIMAL: lambda text: import_module("decimal").Decimal(text),
    _UUID: lambda raw: UUID(bytes=raw),
    _DATETIME: lambda parts: _in_zone(datetime.fromisoformat(parts[0]), parts[1]),
    _DATE: date.fromisoformat,
    _TIME: time.fromisoformat,
    _TIMEDELTA: lambda parts: timedelta(*parts),
    _PATH: Path,
}

# The default buffer is far larger than most values, and allocating it is slow. msgpack 1.0 has no choice.
new_packer = partial(msgpack.Packer, buf_size=1024) if msgpack.version >= (1, 1) else msgpack.Packer


def pack(value: object, reduced: list[Any] | None = None, depth: int = 0) -> bytes:
    """`reduced` collects the objects that became plain data."""
    if not depth:
        check_repeats(value, MAX_PAYLOAD)
    try:
        packed: bytes = new_packer(
            strict_types=True,
            unicode_errors="surrogatepass",
            default=partial(_reduce, [] if reduced is None else reduced, depth),
        ).pack(value)
    except (ValueError, TypeError, RecursionError) as error:
        raise PayloadError(f"it is nested too deeply, or contains itself ({error})") from None
    return packed


def unpack(packed: bytes) -> Any:
    try:
        try:
            return msgpack.unpackb(
                packed, strict_map_key=False, unicode_errors="surrogatepass", ext_hook=_build_outermost
            )
        except TypeError:
            return _unpack(packed, 0, _HashableMap)
    except PayloadError:
        raise
    except Exception as error:
        raise PayloadError(f"The payload is corrupt ({type(error).__name__}: {error!s:.200}).") from None


class _HashableMap(dict[Any, Any]):
    """For a frozen dataclass or model in a set or as a key, until its annotation rebuilds it."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(canonical(self))


def _unpack(packed: bytes, depth: int, map_type: type | None) -> Any:
    return msgpack.unpackb(
        packed,
        strict_map_key=False,
        unicode_errors="surrogatepass",
        ext_hook=partial(_build, depth, map_type),
        object_hook=map_type,
    )


def _build(depth: int, map_type: type | None, code: int, data: bytes) -> object:
    if depth > MAX_DEPTH:
        raise PayloadError(f"The payload nests more than {MAX_DEPTH} tuples and sets.")
    return _BUILDERS[code](_unpack(data, depth + 1, map_type))


_build_outermost = partial(_build, 0, None)


def _in_zone(moment: datetime, zone: str | None) -> datetime:
    if zone is None:
        return moment
    from zoneinfo import ZoneInfo

    return moment.astimezone(UTC).astimezone(ZoneInfo(zone))


def _zone_name(zone: tzinfo | None) -> str | None:
    return getattr(zone, "key", None)


def _reduce(reduced: list[Any], depth: int, value: Any) -> object:
    """What msgpack should pack in place of a value that it does not know."""
    if extension := _as_extension(value):
        if depth > MAX_DEPTH:
            raise PayloadError(f"it nests more than {MAX_DEPTH} tuples and sets")
        return msgpack.ExtType(extension[0], pack(extension[1], reduced, depth + 1))
    if isinstance(value, str):
        return str.__str__(value)
    base: Any
    for base in (bytes, int, float):
        if isinstance(value, base):
            return base(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | deque):
        return list(value)
    reduced.append(value)
    plain = _as_plain(value)
    # msgpack asks only once for each value.
    known = plain is None or type(plain) in (str, bytes, bool, float, list, dict)
    return plain if known or (type(plain) is int and abs(plain) < 2**63) else _reduce(reduced, depth, plain)


def _as_extension(value: Any) -> tuple[int, object] | None:
    match value:
        case tuple():
            return _TUPLE, list(value)
        case set():
            return _SET, list(value)
        case frozenset():
            return _FROZENSET, list(value)
        case datetime():
            return _DATETIME, [value.isoformat(), _zone_name(value.tzinfo)]
        case date():
            return _DATE, value.isoformat()
        case time():
            return _TIME, value.isoformat()
        case timedelta():
            return _TIMEDELTA, [value.days, value.seconds, value.microseconds]
        case UUID():
            return _UUID, value.bytes
        case _ if "decimal" in sys.modules and isinstance(value, sys.modules["decimal"].Decimal):
            return _DECIMAL, str(value)
        case Path():
            return _PATH, str(value)
        case int() if not -(2**63) <= value < 2**64:
            return _INT, hex(value)
    return None


def _as_plain(value: Any) -> object:
    if isinstance(value, Enum):
        return value.value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    if isinstance(value, PurePath) or type(value).__module__ in ("ipaddress", "pydantic.networks"):
        return str(value)
    if (pydantic := sys.modules.get("pydantic")) and not pydantic.VERSION.startswith("1."):
        if isinstance(value, pydantic.RootModel):
            return value.root
        if isinstance(value, pydantic.BaseModel):
            # model_dump would mask secrets and drop excluded fields. Defaults stay unset,
            # but for a literal, which may be what tells the models of a union apart.
            fields = type(value).model_fields
            given = value.model_fields_set
            return {
                name: item
                for name, item in value
                if name in given
                or fields[name].default != item
                or (get_origin(fields[name].annotation) is Literal and isinstance(item, str | int | Enum))
            }
        core = import_module("pydantic_core")
        if isinstance(value, core.Url | core.MultiHostUrl):
            # URL fields hold these classes before pydantic 2.10.
            return str(value)
        # The generic Secret came in pydantic 2.7.
        secret = getattr(pydantic, "Secret", pydantic.SecretStr)
        if isinstance(value, pydantic.SecretStr | pydantic.SecretBytes | secret):
            return value.get_secret_value()
    raise PayloadError(
        f"a {type(value).__qualname__} has no portable form. "
        "Pass plain data or, with shim's `pydantic` extra, a dataclass or a pydantic 2 model"
    )


def canonical(value: Any) -> bytes:
    """The same bytes for equal unpacked values, whatever the order of their keys and sets."""
    if isinstance(value, dict):
        return pack(["map", sorted([canonical(key), canonical(item)] for key, item in value.items())])
    if isinstance(value, set | frozenset):
        return pack(["set", sorted(map(canonical, value))])
    if isinstance(value, list | tuple):
        return pack(["list", list(map(canonical, value))])
    return pack(value)
