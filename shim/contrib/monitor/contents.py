"""All of a stored call's arguments, which are more than a row shows. What its sender hid stays out."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from shim.core.errors import PayloadError
from shim.core.interface.queue import App, codec, dead_letters, described, masking


class Part(NamedTuple):
    """The positional arguments, the named ones, or both."""

    values: object
    shown: str
    is_hiding: bool


def read(app: App, kind: str, name: str, payload: bytes) -> list[Part] | None:
    """None if the payload is cut short, or only unpickling could read it."""
    if payload.startswith(dead_letters.LAPSED) or kind not in ("native", "celery"):
        return []
    if kind == "celery":
        from shim.interop import hidden, summary

        headers, body = summary.peek(payload)[0], summary.plain_body(payload)
        if not isinstance(body, list) or len(body) != 3:
            return None
        shown = (str(headers.get("argsrepr", "()")), str(headers.get("kwargsrepr", "{}")))
        return [
            Part(each, text, hidden.may_hide(text, each)) for each, text in zip(body, shown, strict=False)
        ]
    with suppress(PayloadError):
        match codec.unpack(payload):
            case [call, {"headers": {described.HEADER: [str(args), str(kwargs)]}}]:
                return [Part(call, f"{args} {kwargs}", True)]
            case [call, _]:
                return [Part(call, "", name in app.tasks and app.tasks[name].signature.takes_secrets)]
    return None


def holds(parts: list[Part], is_in: Callable[[str], bool]) -> bool:
    for part in parts:
        texts = [part.shown] if part.is_hiding else _texts(part.values)
        if any(is_in(text) and is_in(masking.mask(text)) for text in texts):
            return True
    return False


def is_readable(parts: list[Part] | None) -> bool:
    return parts is not None and not any(part.is_hiding for part in parts)


def hidden_values(parts: list[Part]) -> set[str]:
    return {each for part in parts if part.is_hiding for each in masking.unshown(part.values, part.shown)}


def _texts(arguments: object) -> Iterator[str]:
    pending = [arguments]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += (*value, *value.values())
        elif isinstance(value, list | tuple | set | frozenset):
            pending += value
        elif isinstance(value, bytes):
            yield value.decode(errors="replace")
        elif not isinstance(value, int) or value.bit_length() < 10_000:  # Python prints no longer one.
            yield str(value)
