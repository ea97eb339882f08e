"""Keeps passwords and hidden arguments out of the text that is shown, logged or kept."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "********"

# A port is no password. One that a repr has cut short ends in dots, and not in an @.
_URL_PASSWORD = re.compile(r"""(://[^\s:/'"\[]*:)(?!\d+[/?#'",;])(?:(?:(?!://)\S)+(?=@)|[^\s@]+(?=\.\.\.))""")
_QUERY_PASSWORD = re.compile(r"""([?&;]\w*(?:password|passwd|pwd)=)[^&;\s'"]+""", re.IGNORECASE)
_SHORTEST = 3
_LONGEST_ESCAPED = 8192
_DISTINCTIVE = 8
"""A shorter value is masked only as a whole word."""


def mask(text: str, hidden: Collection[str] = ()) -> str:
    """The text without the passwords of its URLs, and without the `hidden` values."""
    quoted = sorted((each for each in hidden if each in text), key=len, reverse=True) if hidden else ()
    for value in quoted:
        if len(value) >= _DISTINCTIVE:
            text = text.replace(value, MASK)
        else:
            text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", MASK, text)
    if "://" in text:
        text = _URL_PASSWORD.sub(rf"\1{MASK}", text)
    return _QUERY_PASSWORD.sub(rf"\1{MASK}", text) if "=" in text else text


def mask_within(value: Any, masker: Callable[[str], str] = mask) -> Any:
    """A copy of plain data with each text in it masked."""
    if isinstance(value, str):
        return masker(value)
    if isinstance(value, dict):
        return {key: mask_within(item, masker) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(mask_within(item, masker) for item in value)
    return value


def unshown(arguments: object, shown: str) -> frozenset[str]:
    """Each value in the arguments that `shown` leaves out, in the forms that a message may quote."""
    left_out = (value for value in _values(arguments) if not is_shown(value, shown))
    return frozenset(form for value in left_out for form in _forms(value) if len(form) >= _SHORTEST)


def is_shown(value: str | bytes | float, shown: str) -> bool:
    """Python's `repr` and Celery's quote text differently."""
    if repr(value) in shown:
        return True
    if isinstance(value, bytes):
        return f"'{value.hex()}'" in shown or is_shown(value.decode(errors="replace"), shown)
    return isinstance(value, str) and "'" + value.replace("'", "\\'") + "'" in shown


def _values(arguments: object) -> Iterator[str | bytes | float]:
    pending, seen = [arguments], set()
    while pending:
        value = pending.pop()
        if isinstance(value, str | bytes) or type(value) is int or type(value) is float:
            yield value
        elif id(value) not in seen and not isinstance(value, type):
            seen.add(id(value))
            if isinstance(value, Mapping):
                pending += value.values()
            elif isinstance(value, list | tuple | set | frozenset):
                pending += value
            else:  # Pickle carries objects.
                pending += getattr(value, "__dict__", {}).values()


def _forms(value: str | bytes | float) -> set[str]:
    if isinstance(value, bytes):
        return {repr(value)[2:-1], *_forms(value.decode(errors="replace"))}
    text = str(value)
    if len(text) > _LONGEST_ESCAPED:
        return {text, repr(text)[1:-1]}
    encoded = text.encode(errors="replace")
    return {text, repr(text)[1:-1], text.replace("'", "\\'"), quote(encoded, ""), quote_plus(encoded)}
