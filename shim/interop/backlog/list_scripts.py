"""One function for each script in `lua/`, whose header gives its contract."""

from collections.abc import Sequence
from pathlib import Path

from shim.core.interface.redis import ForeignKeys, ForeignScript

# They are read now, since a deploy may replace or delete the files under a running worker.
_SCRIPTS = {path.stem: ForeignScript(path) for path in Path(__file__).with_name("lua").glob("*.lua")}


def take(redis: ForeignKeys, holding: str, lists: Sequence[str], batch: int) -> list[bytes]:
    return list(redis.evaluate(_SCRIPTS["take"], [holding, *lists], batch))


def pick(redis: ForeignKeys, holding: str, source: str, messages: Sequence[bytes]) -> None:
    redis.evaluate(_SCRIPTS["pick"], [holding, source], *messages)


def remove(redis: ForeignKeys, holding: str, messages: Sequence[bytes]) -> None:
    redis.evaluate(_SCRIPTS["remove"], [holding], *messages)


def set_aside(redis: ForeignKeys, unreadable: str, message: bytes) -> None:
    redis.evaluate(_SCRIPTS["set_aside"], [unreadable], message)


def recover(redis: ForeignKeys, *, unacked: str, index: str, holding: str, tag: bytes, message: str) -> None:
    redis.evaluate(_SCRIPTS["recover"], [unacked, index, holding], tag, message)


def purge(redis: ForeignKeys, lists: Sequence[str]) -> int:
    return int(redis.evaluate(_SCRIPTS["purge"], lists))
