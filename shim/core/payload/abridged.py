"""Long arguments as a short text. A search needs the values at the end of a call as much as the first."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from shim.core.model.masking import mask

T = TypeVar("T")

ROOM = 1024
"""About how much the history keeps of a call, in characters or bytes."""
GAP = "..."

_SHORT = 80
"""A text that is no longer than this is kept whole, or not at all."""
_LONGEST_URL = 4096
_DEEPEST = 8
_CONTAINERS = (list, tuple, set, frozenset, dict)

_Item = tuple[str, object]
"""A value, and the name or key that is written before it."""


def call(args: Sequence[object], kwargs: Mapping[str, object]) -> str:
    """As the call would be written, without the middle of what is too long. URLs' passwords are masked."""
    items: list[_Item] = [("", each) for each in _ends(args)]
    items += [(f"{str(name)[:_SHORT]}=", kwargs[name]) for name in _ends(list(kwargs))]
    return f"({_joined(items, len(items) < len(args) + len(kwargs), ROOM, 0)})"


def _ends(items: Sequence[T], most: int = ROOM // 8) -> list[T]:
    return list(items) if len(items) <= 2 * most else [*items[:most], *items[-most:]]


def _joined(items: list[_Item], has_gap: bool, room: int, depth: int) -> str:
    """Items are taken from both ends in turn. The small ones go first, and the large ones share the rest."""
    count, shown = len(items), dict[int, str]()
    turns = [count - 1 - turn // 2 if turn % 2 else turn // 2 for turn in range(count)]
    large = [at for at in turns if _is_large(items[at][1])]
    reserved = min(room // 3, _SHORT * len(large))
    for at in turns:
        if room <= reserved:
            break
        if not _is_large(items[at][1]):
            shown[at] = items[at][0] + _shown(items[at][1], _SHORT, depth)
            room -= len(shown[at]) + 2
    for turn, at in enumerate(large):
        if room <= 0:
            break
        share = max(room // (len(large) - turn), min(room, 2 * _SHORT))
        shown[at] = items[at][0] + _shown(items[at][1], share, depth)
        room -= len(shown[at]) + 2
    parts: list[str] = []
    for at in range(count):
        if has_gap and at == count // 2 and parts[-1:] != [GAP]:
            parts.append(GAP)
        if at in shown or parts[-1:] != [GAP]:
            parts.append(shown.get(at, GAP))
    return ", ".join(parts)


def _is_large(value: object) -> bool:
    return len(value) > _SHORT if isinstance(value, str | bytes) else isinstance(value, _CONTAINERS)


def _shown(value: object, room: int, depth: int) -> str:
    if isinstance(value, str):
        return repr(_text(value, room))
    if isinstance(value, bytes):
        return "b" + ascii(_text(value.decode("latin-1"), room // 3))
    if depth > _DEEPEST or (isinstance(value, int) and value.bit_length() > 256):
        return GAP
    if not isinstance(value, _CONTAINERS):
        return _text(repr(value), room)
    kept = _ends(value if isinstance(value, list | tuple) else list(value), room // 8 + 1)
    if isinstance(value, dict):
        items: list[_Item] = [(f"{_shown(key, _SHORT, _DEEPEST)}: ", value[key]) for key in kept]
    else:
        items = [("", each) for each in kept]
    inside = _joined(items, len(kept) < len(value), room, depth + 1)
    return (
        f"[{inside}]"
        if isinstance(value, list)
        else f"({inside})"
        if type(value) is tuple
        else f"{{{inside}}}"
    )


def _text(text: str, room: int) -> str:
    """It is masked before it is cut, since half a URL is no longer recognised."""
    if len(text) > 2 * (room + _LONGEST_URL):
        text = f"{text[: room + _LONGEST_URL]}{GAP} {text[-room - _LONGEST_URL :]}"
    text, half = mask(text), max(room, _SHORT) // 2
    return text if len(text) <= 2 * half else text[:half] + GAP + text[-half:]
