"""What both modes know of a Redis result backend, whether its class is Celery's or shim's."""

from typing import Any, NamedTuple


class ChordKeys(NamedTuple):
    """Where Celery counts a chord's members."""

    entries: bytes
    seen: bytes
    size: bytes
    added: bytes
    claim: bytes


def is_kind(backend: object, name: str) -> bool:
    """`isinstance` by a class's name, since this layer can import neither Celery's class nor shim's."""
    return any(kind.__name__ == name for kind in type(backend).__mro__)


def chord_keys(backend: Any, group_id: str) -> ChordKeys:
    return ChordKeys(*(backend.get_key_for_group(group_id, end) for end in (".j", ".d", ".s", ".t", ".c")))
