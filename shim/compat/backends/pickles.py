"""Loads the pickles that Celery stored, without Celery."""

import io
import pickle
from typing import Any

from kombu.exceptions import ContentDisallowed, DecodeError

from shim.compat import _state
from shim.compat.backends.stored_errors import compat_name

CONTENT_TYPE = "application/x-python-serialize"
_PLAIN_TYPES = {
    "builtins": {"complex", "frozenset", "set"},
    "collections": {"OrderedDict"},
    "datetime": {"date", "datetime", "time", "timedelta", "timezone"},
    "decimal": {"Decimal"},
    "uuid": {"UUID"},
}


def load(payload: bytes, *, trusted: bool) -> Any:
    """Unless `trusted`, the pickle may hold plain data only."""
    try:
        return (_Translating if trusted else _DataOnly)(io.BytesIO(payload)).load()
    except ContentDisallowed:
        raise
    except Exception as error:
        raise DecodeError(error) from error


class _Translating(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("celery.app.base", "_unpickle_appattr"):
            return lambda attribute, args: getattr(_state.get_current_app(), attribute)(*args)
        return super().find_class(compat_name(module), name)


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _PLAIN_TYPES.get(module, ()):
            raise ContentDisallowed(
                f"This result is a pickle that would load {module}.{name}. If you trust everyone who can "
                "write to the result backend, add 'pickle' to result_accept_content."
            )
        return super().find_class(module, name)
