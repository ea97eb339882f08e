"""One function for each script in `lua/`, whose header gives its contract."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from shim.core.interface.redis import ForeignKeys, ForeignScript


@cache
def _script(name: str) -> ForeignScript:
    return ForeignScript(Path(__file__).with_name("lua") / f"{name}.lua")


def take(redis: ForeignKeys, holding: str, lists: Sequence[str], batch: int) -> list[bytes]:
    return list(redis.evaluate(_script("take"), [holding, *lists], batch))


def pick(redis: ForeignKeys, holding: str, source: str, messages: Sequence[bytes]) -> None:
    redis.evaluate(_script("pick"), [holding, source], *messages)


def remove(redis: ForeignKeys, holding: str, messages: Sequence[bytes]) -> None:
    redis.evaluate(_script("remove"), [holding], *messages)


def set_aside(redis: ForeignKeys, unreadable: str, message: bytes) -> None:
    redis.evaluate(_script("set_aside"), [unreadable], message)


def recover(redis: ForeignKeys, *, unacked: str, index: str, holding: str, tag: bytes, message: str) -> None:
    redis.evaluate(_script("recover"), [unacked, index, holding], tag, message)


def purge(redis: ForeignKeys, lists: Sequence[str]) -> int:
    return int(redis.evaluate(_script("purge"), lists))
