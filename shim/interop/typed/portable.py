"""Fits a native task's values to a Celery serializer, which may lack sets, durations, paths and the like."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from kombu.exceptions import EncodeError

from shim.core.errors import PayloadError
from shim.core.interface.queue import Parameters
from shim.interop import bodies


def portable_result(signature: Parameters, value: Any, serializer: str) -> Any:
    if signature.converts("return") and not _is_carried(value, serializer):
        plain = _plain(value)
        return plain if _arrive_alike(signature.result, plain, value) else value
    return value


def portable_call(
    signature: Parameters,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    serializer: str,
    skipped: Sequence[int],
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """`skipped` has each number of arguments that a workflow may put in front of these."""
    if not signature.converts_arguments or _is_carried([args, kwargs], serializer):
        return args, kwargs

    def fitted(value: Any) -> Any:
        return value if _is_carried(value, serializer) else _plain(value)

    plain = tuple(map(fitted, args)), {name: fitted(value) for name, value in kwargs.items()}
    for count in skipped:
        calls = (([*[None] * count, *each[0]], dict(each[1])) for each in (plain, (args, kwargs)))
        if _arrive_alike(lambda call: signature.arguments(*call), *calls):
            return plain
    return args, kwargs


def _is_carried(value: object, serializer: str) -> bool:
    try:
        bodies.dumps(value, serializer)
    except EncodeError:
        return False
    return True


def _plain(value: Any) -> Any:
    with suppress(ImportError, ValueError):  # Without pydantic, nothing could rebuild the value.
        from pydantic_core import to_jsonable_python

        return to_jsonable_python(value)
    return value


def _arrive_alike(convert: Callable[[Any], Any], plain: Any, original: Any) -> bool:
    """If they do not, the original is kept, and the serializer refuses it."""
    try:
        return bool(convert(plain) == convert(original))
    except PayloadError:
        return False
