"""What workers have recorded: recent attempts, totals and times for each task, and counts over time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgpack

from shim.core.model.distribution import Distribution, bucket_of
from shim.core.model.retention import KEEP_HISTORY
from shim.core.ops import queries, tables
from shim.core.payload.codec import new_packer
from shim.core.redis.requests import Command, Key, Script, Steps

TOTALS = "totals"
"""A table of `name<TAB>field` -> a count, with the fields of `Totals`."""
TIMES_TABLE = "times"
"""A table of `name<TAB>wait or run<TAB>bucket` -> a count."""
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


class Written(NamedTuple):
    """An entry, the consumer that ran it or "" if none did, and how long it is kept."""

    consumer: str
    life: float
    entry: Entry


class Run(NamedTuple):
    """A run that ended without an outcome. A lost one's end is when its job was recovered."""

    consumer: str
    started: float
    ended: float
    fate: str


@dataclass
class Times:
    wait: Distribution = field(default_factory=Distribution)
    run: Distribution = field(default_factory=Distribution)


@dataclass
class Totals:
    succeeded: int = 0
    failed: int = 0
    retrying: int = 0
    aborted: int = 0
    wait_ms: int = 0
    """From being due to starting, summed over those attempts."""
    run_ms: int = 0
    lost: int = 0
    """Runs that were cut short with their worker or process, and whose job then ran again."""

    @property
    def attempts(self) -> int:
        return self.succeeded + self.failed + self.retrying + self.aborted + self.lost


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


def pack_journal(written: Iterable[Written]) -> bytes:
    """A journal is such parts, one after another."""
    rows = [(consumer, life, tuple(entry)) for consumer, life, entry in written]
    packed: bytes = new_packer(unicode_errors="surrogatepass").pack(rows)
    return packed


def read_journal(journal: bytes) -> list[Written]:
    parts = msgpack.Unpacker(unicode_errors="surrogatepass", max_buffer_size=len(journal) + 1)
    parts.feed(journal)
    try:
        return [Written(consumer, life, Entry(*entry)) for part in parts for consumer, life, entry in part]
    except (ValueError, TypeError):  # It is foreign data, which must not hide the rest of the history.
        return []


def orphans() -> Steps[list[bytes]]:
    """Some of the journals whose consumers were fenced."""
    found: list[bytes] = yield Command(("LRANGE", Key("orphans"), 0, 49))
    return found


def journals() -> Steps[list[Written]]:
    """The attempts that are not yet in the feeds. Read these first, and expect some of them there too."""
    _, found = yield Script("history")
    return [each for journal in found for each in read_journal(journal)]


def count(written: Iterable[Written]) -> Counter[tuple[str, str]]:
    """What these attempts add to each table and field."""
    groups: dict[tuple[str, str, int], list[Entry]] = defaultdict(list)
    for _, _, entry in written:
        groups[entry.name, entry.state, int((entry.started + entry.took) // BEAT * BEAT)].append(entry)
    counts = Counter[tuple[str, str]]()
    for (name, state, beat), group in groups.items():
        waits, runs = [max(each.started - each.due, 0) for each in group], [each.took for each in group]
        for what, amount in ((state, len(group)), ("wait_ms", round(sum(waits) * 1000))):
            counts[TOTALS, f"{name}\t{what}"] += amount
            counts[pulse_table(beat), f"{beat}\t{what}"] += amount
        counts[TOTALS, f"{name}\trun_ms"] += round(sum(runs) * 1000)
        # A job that never started, such as one that expired, has no time of either kind.
        started = waits if all(runs) else [wait for wait, took in zip(waits, runs, strict=True) if took]
        for what, seconds in (("wait", started), ("run", filter(None, runs))):
            for bucket, amount in Counter(map(bucket_of, seconds)).items():
                counts[TIMES_TABLE, f"{name}\t{what}\t{bucket}"] += amount
    return +counts


def counts(*names: str) -> Steps[list[Counter[str]]]:
    """These tables, with all that the journals will add to them."""
    stored, found = yield Script("history", names)
    read = {
        name: Counter({key.decode(): int(value) for key, value in zip(flat[::2], flat[1::2], strict=True)})
        for name, flat in zip(names, stored, strict=True)
    }
    for (name, key), amount in count(each for journal in found for each in read_journal(journal)).items():
        if name in read:
            read[name][key] += amount
    return list(read.values())


def earlier_runs(job_id: str) -> Steps[list[Run]]:
    """The job's runs that were cut short, and are not yet in the history."""
    stored = (yield Command(("GET", Key(f"runs:{job_id}")))) or b""
    rows = (line.split("\t") for line in stored.decode(errors="replace").split("\n")[:-1])
    return [Run(consumer, int(start) / 1000, int(end) / 1000, fate) for consumer, start, end, fate in rows]


def lives() -> Steps[list[float]]:
    others = yield from tables.read(LIVES_TABLE)
    return [KEEP_HISTORY, *(int(each) / 1000 for each in others)]


def feeds_of(state: str) -> list[Feed]:
    """Those that may hold attempts in this state, or with "" in any."""
    successes = [SMALL, MEDIUM, LARGE] if state in ("", "succeeded") else []
    return successes + ([SETBACKS] if state != "succeeded" else [])


def whole_since(feeds: Sequence[Feed]) -> Steps[float]:
    """The time before which these feeds may have lost attempts, for their age or their number. 0 if never."""
    now, began = (yield from queries.now()), (yield Command(("HGET", Key("meta"), "began")))
    starts = [0.0]
    for life in (yield from lives()):
        if began and int(began) / 1000 < now - life:
            starts.append(now - life)
        for feed in feeds:
            key = Key(f"feed:{feed.kept_for(life).name}")
            if (yield Command(("XLEN", key))) >= feed.batches_kept:
                oldest = yield Command(("XRANGE", key, "-", "+", "COUNT", 1))
                starts += (int(position.partition(b"-")[0]) / 1000 for position, _ in oldest)
    return max(starts)


def totals() -> Steps[dict[str, Totals]]:
    return (yield from _figures(TOTALS))[0]


def distributions() -> Steps[dict[str, Times]]:
    return (yield from _figures(TIMES_TABLE))[1]


def figures() -> Steps[tuple[dict[str, Totals], dict[str, Times]]]:
    """Each task's totals and times, as of one moment."""
    return (yield from _figures(TOTALS, TIMES_TABLE))


def _figures(*names: str) -> Steps[tuple[dict[str, Totals], dict[str, Times]]]:
    read = dict(zip(names, (yield from counts(*names)), strict=True))
    sums: dict[str, Totals] = defaultdict(Totals)
    times: dict[str, Times] = defaultdict(Times)
    for key, amount in read.get(TOTALS, {}).items():
        name, _, what = key.partition("\t")
        setattr(sums[name], what, amount)
    for key, amount in read.get(TIMES_TABLE, {}).items():
        name, what, bucket = key.split("\t")
        getattr(times[name], what).counts[int(bucket)] = amount
    return dict(sums), dict(times)


def pulse_table(moment: float) -> str:
    """One for each hour, so that old counts simply expire. It has `<time><TAB>field` -> a count."""
    return f"pulse:{int(moment // 3600)}"


def pulse(start: int, end: int, step: int = BEAT) -> Steps[dict[int, Totals]]:
    """The fleet's attempts, without `run_ms`, by when they ended. `step` is a multiple of BEAT."""
    found = {moment: Totals() for moment in range(start - start % step, end + 1, step)}
    hours = range(min(found) // 3600, end // 3600 + 1)
    for table in (yield from counts(*(pulse_table(hour * 3600) for hour in hours))):
        for key, amount in table.items():
            moment, _, what = key.partition("\t")
            if sums := found.get(int(moment) // step * step):
                setattr(sums, what, getattr(sums, what) + amount)
    return found
