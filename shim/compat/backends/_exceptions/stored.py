"""Exceptions to and from their stored form.

Reading one imports nothing, and runs no Python of the class that it names. The writer runs the constructor
instead, and stores the attributes that it leaves.
"""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum, EnumType
from functools import lru_cache
from typing import Any, NotRequired, TypedDict

from kombu.utils.encoding import safe_repr

from shim.compat import exceptions
from shim.compat.backends._exceptions import inert
from shim.core.errors import ShimError
from shim.interop import pickle_names

Encode = Callable[[object], object]
Holders = tuple[BaseException, ...]
"""The exceptions that a value is inside of, outermost first."""

# Celery takes these from billiard and kombu, and stores them under those modules.
_BORROWED = (
    exceptions.OperationalError,
    exceptions.SoftTimeLimitExceeded,
    exceptions.Terminated,
    exceptions.TimeLimitExceeded,
    exceptions.WorkerLostError,
)


class StoredException(TypedDict):
    exc_type: str
    exc_module: str
    exc_message: tuple[object, ...]
    exc_attributes: NotRequired[object]
    """Only shim writes it."""
    exc_exact_attributes: NotRequired[object]
    """The same with its containers' types, where JSON would change any. 0.1.0 reads only the first."""


def _stored_module(cls: type) -> str:
    """Stored data names Celery's module for a class of compat, so that services on Celery can read it."""
    return (cls not in _BORROWED and pickle_names.celery_module(cls)) or cls.__module__


def is_own(error: BaseException) -> bool:
    """Whether shim defines its class, which a reader on Celery may then lack."""
    return isinstance(error, ShimError) or _stored_module(type(error)) != type(error).__module__


def describe(error: BaseException, encode: Encode) -> StoredException:
    stored = _outline(error, encode)
    if inert.constructors(type(error)):
        # The twin is made from the stored arguments alone, so whatever else the original holds stays here.
        with suppress(Exception):
            twin = error if inert.was_assembled(error) else type(error)(*stored["exc_message"])
            attributes = inert.attributes_of(twin)
            stored["exc_attributes"] = _flattened(attributes, encode, (twin,), exact=False)
            if (exact := _flattened(attributes, encode, (twin,), exact=True)) != stored["exc_attributes"]:
                stored["exc_exact_attributes"] = exact
    return stored


def _outline(error: BaseException, encode: Encode) -> StoredException:
    return {
        "exc_type": type(error).__qualname__,
        "exc_message": tuple(storable(argument, encode) for argument in error.args),
        "exc_module": _stored_module(type(error)),
    }


def storable(value: object, encode: Encode) -> object:
    try:
        encode(value)
    except Exception:
        return safe_repr(value)
    return value


def _flattened(value: object, encode: Encode, holders: Holders, exact: bool) -> object:
    if isinstance(value, BaseException):
        for level, holder in enumerate(holders):
            if value is holder:
                return {"exc_holder": level}
        attributes = _flattened(inert.attributes_of(value), encode, (*holders, value), exact)
        return {**_outline(value, encode), "exc_attributes": attributes}
    if isinstance(value, Enum):
        return {"exc_enum": [type(value).__module__, type(value).__qualname__, value.name]}
    if isinstance(value, list | tuple):
        items = [_flattened(item, encode, holders, exact) for item in value]
        value = {"exc_tuple": items} if exact and isinstance(value, tuple) else items
    elif isinstance(value, dict):
        fields = {key: _flattened(item, encode, holders, exact) for key, item in value.items()}
        has_other_keys = exact and _are_scalars(fields) and not all(isinstance(key, str) for key in fields)
        value = {"exc_items": [list(pair) for pair in fields.items()]} if has_other_keys else fields
    elif exact and isinstance(value, set | frozenset) and _are_scalars(value):
        value = {"exc_set": list(value), "frozen": isinstance(value, frozenset)}
    return storable(value, encode)


def _are_scalars(keys: Iterable[object]) -> bool:
    """Hashing anything else could run the Python of a class that the stored data names."""
    return all(type(key) in (str, int, float, bool, type(None)) for key in keys)


def rebuild(stored: Mapping[str, object], holders: Holders = ()) -> Exception:
    """The original exception if this process has loaded its class, else a stand-in with the same name."""
    module, name = str(stored.get("exc_module")), str(stored["exc_type"])
    message = stored.get("exc_message", ())
    args = tuple(message) if isinstance(message, list | tuple) else (message,)
    if cls := _loaded_class(module, name):
        with suppress(Exception):
            attributes = stored.get("exc_exact_attributes", stored.get("exc_attributes"))
            if not isinstance(attributes, dict):
                return inert.from_arguments(cls, args)
            error = inert.assemble(cls, args)
            inert.set_attributes(error, _restored(attributes, (*holders, error)))
            return error
    return _stand_in(module, name)(*args)


def _restored(value: Any, holders: Holders) -> Any:
    match value:
        case {"exc_holder": int(level)}:
            return holders[level]
        case {"exc_enum": [str(module), str(name), member]}:
            enum = _loaded(module, name)
            return (
                vars(enum)["_member_map_"].get(member, member) if issubclass(type(enum), EnumType) else member
            )
        case {"exc_tuple": list(items)}:
            return tuple(_restored(items, holders))
        case {"exc_set": list(members), "frozen": frozen} if _are_scalars(members):
            return frozenset(members) if frozen else set(members)
        case {"exc_items": list(pairs)} if _are_scalars(key for key, _ in pairs):
            return {key: _restored(item, holders) for key, item in pairs}
        case {"exc_type": _, "exc_attributes": _}:
            return rebuild(value, holders)
        case dict():
            return {key: _restored(item, holders) for key, item in value.items()}
        case list():
            return [_restored(item, holders) for item in value]
    return value


def _loaded(module: str, name: str) -> Any:
    found: Any = sys.modules.get(pickle_names.local_module(module))
    for part in name.split("."):
        # Plain getattr would run a lazy module's imports, and any property on the way.
        if found is None or (found := inspect.getattr_static(found, part, None)) is None:
            return None
    return found


def _loaded_class(module: str, name: str) -> type[Exception] | None:
    if (found := _loaded(module, name)) is None:
        return None
    if not (issubclass(type(found), type) and issubclass(found, BaseException)):
        raise exceptions.SecurityError(
            f"Expected an exception class in the stored result, got {module}.{name}."
        )
    # A stored SystemExit or KeyboardInterrupt must not end the process that reads it.
    return found if issubclass(found, Exception) else None


@lru_cache(maxsize=256)
def _stand_in(module: str, name: str) -> type[Exception]:
    return type(name if name.isprintable() else ascii(name), (Exception,), {"__module__": module})
