"""What workers have recorded: recent attempts, totals for each task, and counts over time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgpack

from shim.core.model.retention import KEEP_HISTORY
from shim.core.ops import tables
from shim.core.redis.requests import Steps

TOTALS = "totals"
"""A table of `name<TAB>field` -> a count, with the fields of `Totals`."""
LIVES_TABLE = "history-lives"
"""Its fields are the lives, in milliseconds, that feeds have besides the usual one."""
BEAT = 10
"""Seconds that one count of the pulse covers."""


class Feed(NamedTuple):
    name: str
    batches_kept: int
    life: float = KEEP_HISTORY

    def kept_for(self, life: float) -> "Feed":
        """A stream is trimmed from one end, so attempts that are kept for another time have another feed."""
        name = self.name if life == self.life else f"{self.name}:{round(life * 1000)}"
        return Feed(name, self.batches_kept, life)


# A feed is trimmed by batches. With one for each size, a burst cannot push out a quiet day's history.
SMALL, MEDIUM, LARGE = Feed("history:small", 10_000), Feed("history:medium", 1000), Feed("history:large", 100)
SETBACKS = Feed("history:setbacks", 2000)
"""Every attempt that did not succeed."""


class Entry(NamedTuple):
    """One attempt. A stored one leaves out the fields at its end that it has no use for."""

    id: str
    name: str
    queue: str
    state: str
    attempt: int
    due: float
    started: float
    took: float
    call: bytes | Sequence[str] | None
    """The start of a native payload, or the runner's summary of another kind of call."""
    member_of: str = ""
    waits_on: str = ""
    fate: str = ""
    reason: str = ""
    trace: str = ""


@dataclass
class Totals:
    succeeded: int = 0
    failed: int = 0
    retrying: int = 0
    aborted: int = 0
    wait_ms: int = 0
    """From being due to starting, summed over those attempts."""
    run_ms: int = 0

    @property
    def attempts(self) -> int:
        return self.succeeded + self.failed + self.retrying + self.aborted


_REQUIRED_FIELDS = len(Entry._fields) - len(Entry._field_defaults)


def pack(consumer: str, entries: Iterable[Entry]) -> bytes:
    """One item of a feed."""
    rows = [entry if any(entry[_REQUIRED_FIELDS:]) else entry[:_REQUIRED_FIELDS] for entry in entries]
    batch: bytes = msgpack.packb([consumer, rows], unicode_errors="surrogatepass")
    return batch


def read(batch: bytes) -> tuple[str, list[Entry]]:
    """The consumer and entries of one item of a feed."""
    consumer, entries = msgpack.unpackb(batch, unicode_errors="surrogatepass")
    return consumer, [Entry(*entry) for entry in entries]


def lives() -> Steps[list[float]]:
    others = yield from tables.read(LIVES_TABLE)
    return [KEEP_HISTORY, *(int(each) / 1000 for each in others)]


def totals() -> Steps[dict[str, Totals]]:
    found: dict[str, Totals] = defaultdict(Totals)
    for key, count in (yield from tables.read(TOTALS)).items():
        name, _, field = key.partition("\t")
        setattr(found[name], field, int(count))
    return dict(found)


def pulse_table(moment: float) -> str:
    """One for each hour, so that old counts simply expire. It has `<time><TAB>field` -> a count."""
    return f"pulse:{int(moment // 3600)}"


def pulse(start: int, end: int, step: int = BEAT) -> Steps[dict[int, Totals]]:
    """The fleet's attempts, without `run_ms`, by when they ended. `step` is a multiple of BEAT."""
    found = {moment: Totals() for moment in range(start - start % step, end + 1, step)}
    for hour in range(min(found) // 3600, end // 3600 + 1):
        for key, count in (yield from tables.read(pulse_table(hour * 3600))).items():
            moment, _, field = key.partition("\t")
            if counts := found.get(int(moment) // step * step):
                setattr(counts, field, getattr(counts, field) + int(count))
    return found
