"""Reads of the queue's state. Run each with `Store.run` or `Store.arun`."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shim.core.model.delivery import Delivery, decode
from shim.core.ops import lines
from shim.core.ops.transitions import BATCH
from shim.core.payload.progress import Progress
from shim.core.redis.requests import Command, Key, Script, Steps


@dataclass
class QueueSize:
    ready: int = 0
    """Waiting only for a worker. That includes jobs whose time has come, and those of a worker that died."""
    scheduled: int = 0
    blocked: int = 0
    """Waiting for earlier steps of a workflow."""
    throttled: int = 0
    """Waiting for room under a concurrency or rate limit, or behind an ordered key's earlier jobs."""
    oldest_wait: float = 0.0
    """Seconds that the oldest ready job has waited."""
    paused: bool = False


class Running(NamedTuple):
    consumer: str
    started: float
    delivery: Delivery


class JobState(NamedTuple):
    result: bytes | None
    """The id's native result."""
    states: list[str]
    """The state of each of its live deliveries. One whose worker is lost is as good as queued."""


class _Live(NamedTuple):
    state: bytes
    key: bytes
    record: bytes


class _Counts(NamedTuple):
    ready: list[tuple[bytes, int, int]]
    waiting: list[bytes]
    paused: list[bytes]
    now_ms: int
    overdue: int
    lapsed: list[bytes]


def now() -> Steps[float]:
    """Redis's clock, the only one that machines share."""
    whole, micro = yield Command(("TIME",))
    return int(whole) + int(micro) / 1e6


def takes_snapshots() -> Steps[bool]:
    """Whether Redis saves its data at intervals. It raises where CONFIG is disabled."""
    settings = yield Command(("CONFIG", "GET", "save"))
    return any(settings[1::2])


def status(job_id: str) -> Steps[JobState]:
    result, live = yield from _status(job_id, with_records=False)
    states = ("queued" if each.state == b"lost" else each.state.decode() for each in live)
    return JobState(result, [state for state in states if state != "aborted"])


def deliveries(job_id: str, *, with_aborted: bool = False) -> Steps[list[tuple[str, Delivery]]]:
    """The id's live deliveries, each with its state. An `aborted` one has only its failure path to run."""
    _, live = yield from _status(job_id, with_records=True)
    live = sorted(live, key=lambda each: each.state == b"aborted")
    live = [each for each in live if with_aborted or each.state != b"aborted"]
    return [(each.state.decode(), found) for each in live if (found := decode(each.key, each.record))]


def _status(job_id: str, *, with_records: bool) -> Steps[tuple[bytes | None, list[_Live]]]:
    result, live = yield Script("status", (job_id, int(with_records)))
    return result, list(map(_Live._make, live))


def delivery(key: bytes) -> Steps[Delivery | None]:
    return decode(key, (yield Command(("HGET", Key("jobs"), key))))


def packed_progress(job_ids: Sequence[str]) -> Steps[list[bytes]]:
    """The latest reports of those jobs that have one."""
    stored: list[bytes] = []
    for start in range(0, len(job_ids), BATCH):
        keys = (Key(f"progress:{job_id}") for job_id in job_ids[start : start + BATCH])
        stored += filter(None, (yield Command(("MGET", *keys))))
    return stored


def progress(job_id: str) -> Steps[Progress | None]:
    """The job's latest report."""
    packed = yield Command(("GET", Key(f"progress:{job_id}")))
    return Progress.unpack(packed) if packed else None


def sizes(*, quick: bool = False, most_overdue: float = math.inf) -> Steps[dict[str, QueueSize]]:
    """Overdue jobs past `most_overdue`, or with `quick` past one page, may count as scheduled."""
    counts = _Counts._make((yield Script("sizes")))
    lost: list[Running] = []
    for worker in counts.lapsed:
        lost += yield from running(worker.decode())
    if counts.lapsed:
        # A job that was recovered meanwhile is in its queue now, and must not be missed.
        counts = _Counts._make((yield Script("sizes")))

    found: dict[str, QueueSize] = defaultdict(QueueSize)
    for queue, count, oldest in counts.ready:
        if count:
            found[queue.decode()] = QueueSize(ready=count, oldest_wait=oldest / 1000)
    for field, total in zip(counts.waiting[::2], counts.waiting[1::2], strict=True):
        reason, name = field.decode().split("\t")
        setattr(found[name], reason, int(total))
    for line in (yield from lines.sizes()) if any(size.throttled for size in found.values()) else ():
        if ready := min(line.ready, found[line.queue].throttled):
            found[line.queue].throttled -= ready
            _add_ready(found[line.queue], ready, line.oldest_wait)
    for queue in counts.paused:
        found[queue.decode()].paused = True
    for job in lost:
        _add_ready(found[job.delivery.queue], 1, counts.now_ms / 1000 - job.delivery.due)
    yield from _count_overdue(found, counts, 1 if quick else most_overdue)
    return dict(sorted(found.items()))


def queues_with_jobs() -> Steps[list[str]]:
    """Every queue that may have a job to claim, even one that only finalizes."""
    return sorted(
        queue.decode(errors="replace") for queue in (yield Command(("ZRANGE", Key("heads"), 0, -1)))
    )


def _add_ready(size: QueueSize, count: int, waited: float) -> None:
    size.ready += count
    size.oldest_wait = max(size.oldest_wait, waited)


def _count_overdue(found: dict[str, QueueSize], counts: _Counts, most: float) -> Steps[None]:
    """Counts as ready the scheduled jobs whose time has come. It reads them by the page."""

    def move(size: QueueSize, count: int, waited: float) -> None:
        count = min(count, size.scheduled)
        size.scheduled -= count
        _add_ready(size, count, waited)

    start, seen = 0, set[str]()
    later: Counter[str] | None = None
    while start < min(counts.overdue, most):
        looked_at, rows = yield Script("overdue", (counts.now_ms, start))
        if not looked_at:
            return
        start += looked_at
        for queue, count, due in rows:
            if (name := queue.decode()) in found:
                move(found[name], count, (counts.now_ms - due) / 1000)
        seen.update(queue.decode() for queue, _, _ in rows)
        rest = counts.overdue - start
        not_due = sum(size.scheduled for size in found.values()) - rest
        if later is None and rest > 0 and not_due < min(rest, most):
            later = yield from _count_from(counts.overdue)
        # The rest need not be read if one queue owns it, or if the fewer jobs that are not due were counted.
        owners = {name: size.scheduled - (later[name] if later else 0) for name, size in found.items()}
        owners = {name: count for name, count in owners.items() if count > 0}
        if seen.issuperset(owners) and (later is not None or len(owners) == 1):
            for name, count in owners.items():
                move(found[name], min(count, rest), 0)
            return


def _count_from(start: int) -> Steps[Counter[str]]:
    """The scheduled jobs of each queue, from this position to the end."""
    found = Counter[str]()
    while True:
        looked_at, rows = yield Script("overdue", (2**53, start))
        if not looked_at:
            return found
        start += looked_at
        found.update({queue.decode(): count for queue, count, _ in rows})


def count_scheduled() -> Steps[tuple[int, int]]:
    """How many of the scheduled jobs and timers are overdue, and how many are not."""
    moment = int((yield from now()) * 1000)
    overdue = yield Command(("ZCOUNT", Key("scheduled"), "-inf", moment))
    return overdue, (yield Command(("ZCOUNT", Key("scheduled"), f"({moment}", "+inf")))


def ready(queue: str, start: int = 0, count: int = BATCH) -> Steps[list[Delivery]]:
    """A page of a queue, in the order it will run."""
    return (yield from _page(Key(f"ready:{queue}"), start, count))


def scheduled(start: int = 0, count: int = BATCH) -> Steps[list[Delivery]]:
    """A page of the scheduled jobs of all queues, soonest first."""
    return (yield from _page(Key("scheduled"), start, count))


def _page(index: Key, start: int, count: int) -> Steps[list[Delivery]]:
    keys = yield Command(("ZRANGE", index, start, start + count - 1))
    records = (yield Command(("HMGET", Key("jobs"), *keys))) if keys else []
    return [found for pair in zip(keys, records, strict=True) if (found := decode(*pair))]


def running(worker: str) -> Steps[list[Running]]:
    held = yield Script("running", (worker,))
    return [
        Running(consumer.decode(), int(started) / 1000, found)
        for consumer, started, key, record in held
        if (found := decode(key, record))
    ]


def paused() -> Steps[set[str]]:
    return {queue.decode() for queue in (yield Command(("SMEMBERS", Key("paused"))))}


def revoked() -> Steps[list[str]]:
    """The ids that have a revoke mark."""
    ids = yield Command(("ZRANGEBYSCORE", Key("revoked"), int((yield from now()) * 1000), "+inf"))
    return [job_id.decode() for job_id in ids]


def is_revoked(job_id: str) -> Steps[bool]:
    lapses = yield Command(("ZSCORE", Key("revoked"), job_id))
    return lapses is not None and float(lapses) > (yield from now()) * 1000


def barrier_values(barrier: str) -> Steps[dict[str, bytes]]:
    """What arrived in each position. An empty value stands for a member that was purged or corrupt."""
    values: dict[str, bytes] = {}
    cursor = b"0"
    while True:
        cursor, page = yield Command(("HSCAN", Key(f"barrier:{barrier}"), cursor, "COUNT", 1000))
        for position, value in zip(page[::2], page[1::2], strict=True):
            if not position.startswith(b"\t"):
                values[position.decode()] = value
        if cursor == b"0":
            return values


def barrier_value(barrier: str, position: str) -> Steps[bytes | None]:
    value: bytes | None = yield Command(("HGET", Key(f"barrier:{barrier}"), position))
    return value


def feed(name: str, after: str, wait: float = 0.0) -> Steps[list[tuple[str, bytes]]]:
    """A page of a feed's entries after the position `after`, each with its own position."""
    block = ("BLOCK", int(wait * 1000)) if wait else ()
    found = yield Command(("XREAD", "COUNT", BATCH, *block, "STREAMS", Key(f"feed:{name}"), after), wait)
    return [(position.decode(), fields[1]) for position, fields in (found[0][1] if found else ())]


def feed_end(name: str) -> Steps[str]:
    last = yield Command(("XREVRANGE", Key(f"feed:{name}"), "+", "-", "COUNT", 1))
    return str(last[0][0].decode()) if last else "0"
