"""Finds jobs: those that wait or run, dead letters, and the recent history."""

import heapq
import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice

import msgpack

from shim.contrib.monitor import rows
from shim.contrib.monitor.rows import Row
from shim.contrib.monitor.waits import Waits
from shim.core.errors import ConfigError
from shim.core.interface.queue import (
    App,
    Place,
    TextFilter,
    find_attempts,
    find_jobs,
    fleet,
    history,
    queries,
)

LIVE = ("running", "lost", "queued", "scheduled", "blocked", "throttled")
ENDED = ("succeeded", "failed", "retrying", "aborted")
STATES = (*LIVE, *ENDED, "dead")


@dataclass(frozen=True)
class Filter:
    state: str = ""
    task: str = ""
    """A name or a glob."""
    queue: str = ""
    text: str = ""
    """Part of the id, name, key, shown arguments, reason or traceback."""
    ids: Sequence[str] = ()
    since: float = 0.0

    def __post_init__(self) -> None:
        if self.state and self.state not in STATES:
            raise ConfigError(f"There is no state {self.state!r}. The states are {', '.join(STATES)}.")

    def text_filter(self) -> TextFilter:
        literal = max(re.split(r"\[.*\]|[*?]", self.task), key=len)
        either = [_bytes(each) for each in self.ids or filter(None, [self.text])]
        if not self.ids and re.fullmatch(r"[0-9]{1,18}", self.text):
            either.append(msgpack.packb(int(self.text)))  # A native call holds the value in this form.
        # A waiting job's record has its fate, which is not always its state.
        state = self.state if self.state in ENDED and self.state != "aborted" else ""
        required = [_bytes(each) for each in (literal, self.queue, state) if each]
        return TextFilter(required, either if len(either) <= 20 else ())

    def may_match(self, job_id: str, name: str, queue: str) -> bool:
        return (
            (not self.ids or job_id in self.ids)
            and self.queue in ("", queue)
            and (self.task in ("", name) or fnmatchcase(name, self.task))
        )

    def matches(self, row: Row) -> bool:
        # With no state, a job is listed once: a retry or a lost run is still live, or has a later attempt.
        is_wanted = (
            row.state == self.state
            if self.state
            else row.state != "retrying" and (row.state != "lost" or bool(row.key))
        )
        texts = (row.id, row.name, row.arguments, row.reason, row.traceback, row.line_key or "")
        return is_wanted and row.at >= self.since and any(self.text in text for text in texts)


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


@dataclass
class Results:
    rows: list[Row] = field(default_factory=list)
    more: bool = False
    """Whether the limit left some out."""
    out_of_time: bool = False
    looked_at: int = 0
    """How many live jobs and dead letters."""


class Scan:
    """Reads each place until it ends, or until `seconds` have passed in all."""

    def __init__(self, app: App, seconds: float = math.inf) -> None:
        self.app = app
        self.waits = Waits(app)
        self.looked_at = 0
        self.out_of_time = False
        self._deadline = time.monotonic() + seconds

    def is_late(self) -> bool:
        self.out_of_time = time.monotonic() > self._deadline
        return self.out_of_time

    def place(
        self, place: Place, name: str, text_filter: TextFilter, wanted: Filter, enough: int, worker: str = ""
    ) -> Iterator[Row]:
        for page in find_jobs(self.app.store, place, name, text_filter, enough):
            self.looked_at += page.looked_at
            matched = []
            for found in page.found:
                job, job_id = found.delivery, found.key.partition(b"\t")[0].decode(errors="replace")
                if wanted.may_match(job_id, job.name if job else "", job.queue if job else ""):
                    matched.append(rows.of_job(self.app, found, worker))
            self.waits.explain(matched)
            yield from matched
            if not page.is_last and self.is_late():
                return

    def running(self, text_filter: TextFilter, wanted: Filter) -> Iterator[Row]:
        for worker in self.app.store.run(fleet.roster()):
            yield from self.place("running", worker.id, text_filter, wanted, 0, worker.name)

    def lost(self, text_filter: TextFilter, wanted: Filter) -> Iterator[Row]:
        """The jobs of workers whose leases have lapsed, which no other worker has yet recovered."""
        for worker, name in self.app.store.run(fleet.lapsed_names()).items():
            for row in self.place("running", worker, text_filter, wanted, 0, name):
                if row.state == "running":
                    row.state, row.reason = "lost", rows.LEASE_LAPSED
                yield row

    def recovered(self, text_filter: TextFilter, wanted: Filter, enough: int) -> Iterator[Row]:
        """The jobs that were lost or aborted, and wait at the front of their queues."""
        for queue in self._queues(wanted):
            yield from self.place("recovered", queue, text_filter, wanted, enough)

    def _queues(self, wanted: Filter) -> list[str]:
        return [wanted.queue] if wanted.queue else self.app.store.run(queries.queues_with_jobs())

    def overdue(self, text_filter: TextFilter, wanted: Filter, enough: int) -> Iterator[Row]:
        """The scheduled jobs whose time has come are queued, although only a worker moves them."""
        now = self.app.store.run(queries.now())
        for row in self.place("scheduled", "", text_filter, wanted, enough):
            if row.state == "scheduled" and row.at <= now:
                row.state = "queued"
                self.waits.explain([row])
            elif wanted.state == "queued":
                return
            yield row

    def waiting(self, text_filter: TextFilter, wanted: Filter, enough: int) -> Iterator[Row]:
        if wanted.state in ("", "queued"):
            for queue in self._queues(wanted):
                yield from self.place("ready", queue, text_filter, wanted, enough)
        if wanted.state in ("", "queued", "scheduled") and not self.out_of_time:
            yield from self.overdue(text_filter, wanted, enough)
        if wanted.state in ("", "queued", "blocked", "throttled"):
            yield from self.place("parked", "", text_filter, wanted, enough)

    def attempts(
        self, text_filter: TextFilter, state: str, keep: Callable[[history.Entry], bool]
    ) -> Iterator[Row]:
        """Newest first."""
        feeds = [history.SMALL, history.MEDIUM, history.LARGE] if state in ("", "succeeded") else []
        feeds += [history.SETBACKS] if state != "succeeded" else []
        feeds = [feed.kept_for(life) for life in self.app.store.run(history.lives()) for feed in feeds]
        recent = self._journals()
        each = (self._not_among(recent, feed, text_filter) for feed in feeds)
        for consumer, entry in heapq.merge(recent, *map(_newest_first, each), key=_age):
            if keep(entry):
                yield rows.of_attempt(self.app, consumer, entry)
                if self.is_late():
                    return

    def _journals(self) -> list[tuple[str, history.Entry]]:
        now, written = self.app.store.run(queries.now()), self.app.store.run(history.journals())
        kept = (
            each
            for each in written
            if each.entry.id and now - each.entry.started - each.entry.took < each.life
        )
        return sorted(((each.consumer, each.entry) for each in kept), key=_age)

    def _not_among(
        self, recent: list[tuple[str, history.Entry]], feed: history.Feed, text_filter: TextFilter
    ) -> Iterator[tuple[str, history.Entry]]:
        """A journal may have moved to the feeds since it was read."""
        seen = {(entry.id, entry.started, entry.took) for _, entry in recent}
        for consumer, entry in find_attempts(self.app.store, feed, text_filter):
            if (entry.id, entry.started, entry.took) not in seen:
                yield consumer, entry


def _age(attempt: tuple[str, history.Entry]) -> float:
    return -attempt[1].started - attempt[1].took


def _newest_first(attempts: Iterator[tuple[str, history.Entry]]) -> Iterator[tuple[str, history.Entry]]:
    """Journals reach a feed some seconds late, so a feed is only nearly in order."""
    while some := sorted(islice(attempts, 400), key=_age):
        yield from some


def search(app: App, wanted: Filter, limit: float = math.inf, seconds: float = math.inf) -> Results:
    """Running and lost jobs, the history and the dead letters, newest first, then waiting jobs in order."""
    scan, results, seen = Scan(app, seconds), Results(), set[object]()
    for row in _candidates(scan, wanted, int(min(limit + 1, 500))):
        identity = (row.id, row.key, row.at) if wanted.state else row.id
        if identity not in seen and wanted.matches(row):
            if len(results.rows) >= limit:
                results.more = True
                break
            seen.add(identity)
            results.rows.append(row)
    results.out_of_time, results.looked_at = scan.out_of_time and not results.more, scan.looked_at
    return results


def _candidates(scan: Scan, wanted: Filter, enough: int) -> Iterator[Row]:
    text_filter, state = wanted.text_filter(), wanted.state
    if state in ("", "running"):
        yield from scan.running(text_filter, wanted)
    if state in ("", "lost"):
        yield from scan.lost(text_filter, wanted)
    if state in ("", "lost", "aborted"):
        yield from scan.recovered(text_filter, wanted, enough)
    if state in ("", "lost", *ENDED):
        yield from scan.attempts(
            text_filter, state, lambda each: wanted.may_match(each.id, each.name, each.queue)
        )
    if state in ("", "dead"):
        yield from scan.place("dead", "", text_filter, wanted, enough)
    yield from scan.waiting(text_filter, wanted, enough)
