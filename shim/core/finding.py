"""Searches of jobs and their history, a short script at a time. There is no index to keep up."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from shim.core import fleet, history
from shim.core.delivery import Delivery, decode
from shim.core.store import Argument, Command, Key, Script, Steps, Store, command

Place = Literal["ready", "scheduled", "parked", "running", "dead"]


class Needles(NamedTuple):
    """Bytes that a record must hold. Redis applies this rough filter, and the caller an exact one."""

    all_of: Sequence[bytes] = ()
    any_of: Sequence[bytes] = ()

    def encode(self) -> tuple[Argument, ...]:
        return len(self.all_of), *self.all_of, *self.any_of


class Found(NamedTuple):
    key: bytes
    state: str
    """queued, scheduled, blocked, throttled, running or dead."""
    since: float | None
    """When a running job started, or a dead one died."""
    reason: str
    delivery: Delivery | None
    """None for a corrupt dead letter. Its payload is empty if that is long."""


class Page(NamedTuple):
    looked_at: int
    found: list[Found]
    is_last: bool


class Barrier(NamedTuple):
    arrived: int
    left: int
    waiter: str | None
    """The id of the job that it holds back."""


def jobs(store: Store, place: Place, name: str, needles: Needles, enough: int = 500) -> Iterator[Page]:
    """`name` is the queue for `ready` and the worker for `running`. Dead letters come newest first."""

    def step() -> Steps[list[bytes]]:
        return (yield Script("find_jobs", (place, name, mark, score, enough, *needles.encode())))  # type: ignore[no-any-return]

    mark = score = b""
    while True:
        mark, score, looked_at, *matches = store.run(step())
        found = (_found(place, *match) for match in matches)
        yield Page(int(looked_at), [each for each in found if each.delivery or place == "dead"], not mark)
        if not mark:
            return


def withdrawn(store: Store, job_id: str) -> Delivery | None:
    """A job that was revoked as it waited, until its failure path has run. Its id no longer leads to it."""

    def queues() -> Steps[set[bytes]]:
        """Not `queries.sizes`, which leaves out a queue that holds only such jobs."""
        ready, _, paused = yield Script("sizes")
        return {*(queue for queue, *_ in ready), *paused}

    def places() -> Iterator[tuple[Place, str]]:
        # In the order in which it moves. It waits at the front of its queue.
        yield from (("ready", queue.decode()) for queue in store.run(queues()))
        yield from (("running", worker.id) for worker in store.run(fleet.roster()))

    for place, name in places():
        for page in jobs(store, place, name, Needles([job_id.encode()]), 1):
            for found in page.found:
                if found.delivery and found.delivery.id == job_id:
                    record = store.run(command("HGET", Key("jobs"), found.key))
                    return decode(found.key, record) if record else None
    return None


def _found(place: Place, key: bytes, note: bytes, record: bytes) -> Found:
    state, since, reason = {"ready": "queued"}.get(place, place), None, b""
    if place == "parked":
        state = "throttled" if note else "blocked"
    elif place in ("running", "dead"):
        since = float(note.partition(b"\t")[0]) / 1000
    if place == "dead":
        reason, _, record = record.partition(b"\n")
    return Found(key, state, since, reason.decode(errors="replace"), decode(key, record))


def attempts(store: Store, feed: history.Feed, needles: Needles) -> Iterator[tuple[str, history.Entry]]:
    """The entries of the batches that match, newest first, each with the consumer that ran it."""

    def step() -> Steps[list[bytes]]:
        size = max(feed.batches_kept // 20, 1)
        return (yield Script("find_attempts", (feed.name, start, size, *needles.encode())))  # type: ignore[no-any-return]

    start = b"+"
    while start != b"(":
        last, *batches = store.run(step())
        start = b"(" + last
        for consumer, entries in map(history.read, batches):
            yield from ((consumer, entry) for entry in reversed(entries))


def count_names() -> Steps[Counter[tuple[str, str, str]]]:
    """How many live jobs there are of each name, queue and kind."""
    counts, cursor = Counter[tuple[str, str, str]](), b"0"
    while True:
        cursor, *page = yield Script("count_names", (cursor,))
        for called, count in page:
            name, queue, _, kind = called.decode(errors="replace").split("\t")
            counts[name, queue, kind] += count
        if cursor == b"0":
            return counts


def count_live() -> Steps[int]:
    return int((yield Command(("HLEN", Key("jobs")))))


def barrier(name: str) -> Steps[Barrier | None]:
    own = yield Command(("HMGET", Key(f"barrier:{name}"), "\tleft", "\tjob", "\twhen"))
    if own[0] is None:
        return None
    fields = yield Command(("HLEN", Key(f"barrier:{name}")))
    waiter = own[1] and own[1].partition(b"\t")[0].decode()
    return Barrier(max(fields - sum(each is not None for each in own), 0), int(own[0]), waiter)
