"""Native arguments as text, and whether they hold something that their own `repr` hides."""

import dataclasses
import reprlib

HEADER = "shim.shown"
"""On a call that hides something: its args and kwargs as they may be shown, with its task or without."""

_repr = reprlib.Repr()
_repr.maxstring = _repr.maxother = _repr.maxlong = 500
_repr.maxlist = _repr.maxtuple = _repr.maxdict = _repr.maxset = _repr.maxfrozenset = 20
_repr.maxlevel = 4

describe = _repr.repr


def is_secretive(value: object) -> bool:
    """Whether it is one of pydantic's secrets, or has a field with `repr=False`."""
    if dataclasses.is_dataclass(value):
        return any(field.init and not field.repr for field in dataclasses.fields(value))
    fields = getattr(type(value), "model_fields", {})
    return hasattr(value, "get_secret_value") or not all(field.repr for field in fields.values())
