"""Searches of jobs and their history, a short script at a time. There is no index to keep up."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from shim.core.durations import milliseconds
from shim.core.model.delivery import Delivery, decode
from shim.core.ops import dead_letters, history
from shim.core.ops.dead_letters import Mark
from shim.core.ops.transitions import counted
from shim.core.redis.requests import Argument, Command, Key, Script, Steps
from shim.core.redis.store import Store

Place = Literal["ready", "recovered", "scheduled", "parked", "running", "dead"]

_LONGEST, _ANY_SIZE = 16384, 2**31


class TextFilter(NamedTuple):
    """Bytes that a record must hold. Redis applies this rough filter, and the caller an exact one."""

    all_of: Sequence[bytes] = ()
    any_of: Sequence[bytes] = ()

    @property
    def longest(self) -> int:
        """A search for text needs whole payloads. Any other leaves the long ones in Redis."""
        return _ANY_SIZE if self.any_of else _LONGEST

    def encode(self) -> tuple[Argument, ...]:
        return *counted(self.all_of), *counted(self.any_of)


class Match(NamedTuple):
    key: bytes
    state: str
    """queued, scheduled, blocked, throttled, running or dead."""
    since: float | None
    """When a running job started, or a dead one died."""
    reason: str
    delivery: Delivery | None
    """None for a corrupt dead letter. Its payload is empty if that is past the filter's `longest`."""


class Page(NamedTuple):
    looked_at: int
    found: list[Match]
    is_last: bool


class BarrierState(NamedTuple):
    arrived: int
    left: int
    waiter: str | None
    """The id of the job that it holds back."""


def find_jobs(
    store: Store, place: Place, name: str, text_filter: TextFilter, enough: int = 500, due_from: float = 0.0
) -> Iterator[Page]:
    """`name` is the worker for `running`, and the queue for a queue's jobs.

    Scheduled jobs start at `due_from`.
    Dead letters come newest first. With a job's id as `name`, they start near that job's newest.
    """
    if place == "dead":
        yield from _find_letters(store, name, text_filter, enough)
        return
    start: Mark | None = Mark(b"\t", b"%d" % (due_from * 1000)) if due_from else Mark()
    while start:
        page, start = store.run(_page_of_jobs(place, name, start, enough, text_filter))
        yield page


def _find_letters(store: Store, job_id: str, text_filter: TextFilter, enough: int) -> Iterator[Page]:
    start = store.run(dead_letters.mark_before(job_id)) if job_id else Mark()
    while start:
        found, looked_at, start = store.run(
            dead_letters.page(start, enough, text_filter.longest, text_filter.encode())
        )
        yield Page(looked_at, [_found("dead", each.key, each.died, each.entry) for each in found], not start)


def _page_of_jobs(
    place: Place, name: str, start: Mark, enough: int, text_filter: TextFilter
) -> Steps[tuple[Page, Mark | None]]:
    """A page, and where the next one starts."""
    mark, score, looked_at, matches = yield Script(
        "find_jobs", (place, name, *start, enough, text_filter.longest, *text_filter.encode())
    )
    found = (_found(place, *match) for match in matches)
    page = Page(looked_at, [each for each in found if each.delivery], not mark)
    return page, Mark(mark, score) if mark else None


def _found(place: Place, key: bytes, note: bytes | int, record: bytes) -> Match:
    state, since, reason = {"ready": "queued", "recovered": "queued"}.get(place, place), None, b""
    if place == "parked":
        state = "throttled" if note else "blocked"
    elif place in ("running", "dead"):
        since = float(note) / 1000
    if place == "dead":
        reason, _, record = record.partition(b"\n")
    return Match(key, state, since, reason.decode(errors="replace"), decode(key, record))


def find_attempts(
    store: Store, feed: history.Feed, text_filter: TextFilter
) -> Iterator[tuple[str, history.Entry]]:
    """The entries of the batches that match, newest first, each with the consumer that ran it."""
    start: bytes | None = b"+"
    while start:
        batches, start = store.run(_page_of_attempts(feed, start, text_filter))
        for consumer, entries in map(history.read, batches):
            yield from ((consumer, entry) for entry in reversed(entries))


def _page_of_attempts(
    feed: history.Feed, start: bytes, text_filter: TextFilter
) -> Steps[tuple[list[bytes], bytes | None]]:
    """The matching batches of one page, and where the next page starts."""
    size = max(feed.batches_kept // 20, 1)
    last, batches = yield Script(
        "find_attempts", (feed.name, start, size, milliseconds(feed.life), *text_filter.encode())
    )
    return batches, b"(" + last if last else None


def count_names() -> Steps[Counter[tuple[str, str, str]]]:
    """How many live jobs there are of each name, queue and kind."""
    counts, cursor = Counter[tuple[str, str, str]](), b"0"
    while True:
        cursor, page = yield Script("count_names", (cursor,))
        for *texts, count in page:
            name, queue, kind = (text.decode(errors="replace") for text in texts)
            counts[name, queue, kind] += count
        if cursor == b"0":
            return counts


def count_live() -> Steps[int]:
    return int((yield Command(("HLEN", Key("jobs")))))


def barrier(name: str) -> Steps[BarrierState | None]:
    own = yield Command(("HMGET", Key(f"barrier:{name}"), "\tleft", "\tjob", "\twhen"))
    if own[0] is None:
        return None
    fields = yield Command(("HLEN", Key(f"barrier:{name}")))
    waiter = own[1] and own[1].partition(b"\t")[0].decode()
    return BarrierState(max(fields - sum(each is not None for each in own), 0), int(own[0]), waiter)
