"""The Redis backend's two scripts, which are in the files beside this one."""

from pathlib import Path

from shim.core.interface.redis import ForeignKeys, ForeignScript
from shim.interop.redis_backend import ChordKeys

# They are read now, since a deploy may replace or delete the files under a running process.
_SET_AND_PUBLISH = ForeignScript(Path(__file__).with_name("set_and_publish.lua"))
_COUNT_CHORD_MEMBER = ForeignScript(Path(__file__).with_name("count_chord_member.lua"))


def set_and_publish(
    keys: ForeignKeys, key: bytes, value: str | bytes, seconds: int | None, expected: str | bytes | None
) -> str | bytes | None:
    """With `expected`, any other value that the key holds stays, and is returned."""
    guard = () if expected is None else (expected,)
    kept: str | bytes | None = keys.evaluate(_SET_AND_PUBLISH, [key], value, seconds or 0, *guard)
    return kept


def count_chord_member(
    keys: ForeignKeys, chord: ChordKeys, member: str, entry: str | bytes, index: str | None, seconds: int
) -> list[str | bytes]:
    """Every member's entry if this one completes the chord, and otherwise none."""
    return list(keys.evaluate(_COUNT_CHORD_MEMBER, chord, member, entry, index or "", seconds))
