"""Rules, and the jobs that wait in lines under them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from shim.core.durations import milliseconds
from shim.core.model.profile import Profile
from shim.core.model.rule import Rule
from shim.core.ops import transitions
from shim.core.redis.requests import Command, Key, Script, Steps


class LineSize(NamedTuple):
    """The jobs of one task that wait in lines, in one queue and lane."""

    task: str
    queue: str
    waiting: int
    ready: int
    """How many of those no limit holds back."""
    oldest_wait: float


class Hold(NamedTuple):
    """What keeps a job in its line. `reads/waits.lua` lists the causes."""

    cause: str
    limit: int
    period: float
    first: str
    """The id of the job that an ordered key's others wait behind."""


class Backlog(NamedTuple):
    task: str
    key: str
    """In the stored form."""
    waiting: int
    queue: str
    last: bytes
    """The delivery at the back of its longest line, which is in that queue."""


def publish(worker: str, lease: float, rules: Mapping[str, Rule]) -> Steps[None]:
    """Say which tasks the worker has, and under what rules."""
    tasks = (part for name, rule in rules.items() for part in (name, rule.encode(), rule.profile.encode()))
    yield Script("publish_rules", (worker, milliseconds(lease), *tasks))


def profile(task: str) -> Steps[Profile | None]:
    """None if no worker has had the task."""
    text: bytes | None = yield Script("profile", (task,))
    return None if text is None else Profile.decode(text)


def has_published(worker: str) -> Steps[bool]:
    return bool((yield Command(("EXISTS", Key(f"tasks:{worker}")))))


def sizes() -> Steps[list[LineSize]]:
    return [
        LineSize(task.decode(), queue.decode(), waiting, ready, oldest / 1000)
        for task, queue, waiting, ready, oldest in (yield Script("line_sizes"))
    ]


def holds(keys: Sequence[bytes]) -> Steps[list[Hold]]:
    found: list[Hold] = []
    for start in range(0, len(keys), transitions.BATCH):
        page = yield Script("waits", keys[start : start + transitions.BATCH])
        found += (Hold(cause.decode(), limit, ms / 1000, first.decode()) for cause, limit, ms, first in page)
    return found


def busiest(most: int) -> Steps[list[Backlog]]:
    """The keys with the most waiting jobs."""
    return [
        Backlog(task.decode(), key.decode(), waiting, queue.decode(), last)
        for task, key, waiting, queue, last in (yield Script("busiest", (most,)))
    ]


def migrate() -> Steps[None]:
    """Make the timers of format 1's lines due, so that exchanges move their jobs now."""
    counts = yield Command(("HGETALL", Key("waiting")))
    pairs = zip(counts[::2], counts[1::2], strict=True)
    throttled = sum(int(count) for field, count in pairs if field.startswith(b"throttled"))
    if not throttled or throttled <= sum(line.waiting for line in (yield from sizes())):
        return
    cursor = b"0"
    while True:
        scan = ("ZSCAN", Key("scheduled"), cursor, "MATCH", "\tlimit\t*", "COUNT", 5000)
        cursor, page = yield Command(scan)
        yield from transitions.make_due(page[::2])
        if cursor == b"0":
            return
