"""Finds jobs: those that wait or run, dead letters, and the recent history."""

import heapq
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from shim.contrib.monitor import contents, gaps, rows
from shim.contrib.monitor.filter import ENDED, LIVE, STATES, Filter
from shim.contrib.monitor.rows import Row
from shim.contrib.monitor.waits import Waits
from shim.core.interface.queue import (
    App,
    Fate,
    Match,
    Place,
    TextFilter,
    abridged,
    find_attempts,
    find_jobs,
    fleet,
    history,
    queries,
)

__all__ = ["ENDED", "LIVE", "STATES", "Filter", "Results", "Scan", "later_step", "search"]

_SECONDS_FOR_A_STEP = 2.0
# Redis cannot see the text in a compressed call, nor tell that an abridged one has lost it.
_UNSEEN_IN_JOBS, _UNSEEN_IN_HISTORY = b"compression", abridged.GAP.encode()


@dataclass
class Results:
    rows: list[Row] = field(default_factory=list)
    more: bool = False
    """Whether the limit left some out."""
    out_of_time: bool = False
    looked_at: int = 0
    """How many live jobs and dead letters."""
    gaps: list[str] = field(default_factory=list)
    """Sentences on what else it could not read."""


class Scan:
    """Reads each place until it ends, or until `seconds` have passed in all."""

    def __init__(self, app: App, seconds: float = math.inf, *, with_later_steps: bool = False) -> None:
        self.app = app
        self.unread: set[str] = set()
        """The jobs whose arguments could not all be searched."""
        self._with_later_steps = with_later_steps
        self.waits = Waits(app)
        self.looked_at = 0
        self.out_of_time = False
        self._deadline = time.monotonic() + seconds

    def is_late(self) -> bool:
        self.out_of_time = time.monotonic() > self._deadline
        return self.out_of_time

    def place(
        self,
        place: Place,
        name: str,
        text_filter: TextFilter,
        wanted: Filter,
        enough: int,
        worker: str = "",
        due_from: float = 0.0,
    ) -> Iterator[Row]:
        for page in find_jobs(self.app.store, place, name, text_filter, enough, due_from):
            self.looked_at += page.looked_at
            matched, later = list[Row](), list[Row]()
            for found in page.found:
                job, job_id = found.delivery, found.key.partition(b"\t")[0].decode(errors="replace")
                task, queue = (job.name, job.queue) if job else ("", "")
                if wanted.may_match(job_id, task, queue) and wanted.takes_error(found.reason):
                    matched.append(row := rows.of_job(self.app, found, worker))
                    if job:
                        self._search_call(row, job.kind, job.payload, wanted)
                if self._with_later_steps:
                    later += _later_steps(found, wanted)
            self.waits.explain(matched)
            yield from matched + later
            if not page.is_last and self.is_late():
                return

    def _search_call(self, row: Row, kind: str, payload: bytes, wanted: Filter) -> None:
        if not wanted.text or wanted.shows_text(row):
            return
        parts = contents.read(self.app, kind, row.name, payload)
        row.holds_text = contents.holds(parts or [], wanted.is_in)
        if not row.holds_text and abridged.GAP in row.arguments and not contents.is_readable(parts):
            self.unread.add(row.id)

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

    def aborted(self, text_filter: TextFilter, wanted: Filter, enough: int) -> Iterator[Row]:
        """Those that still wait for the steps before them, or for a worker that has their task."""
        text_filter = TextFilter([*text_filter.all_of, Fate.ABORTED.encode()], text_filter.any_of)
        yield from self.place("parked", "", text_filter, wanted, enough)
        if not self.out_of_time:
            yield from self.place("scheduled", "", text_filter, wanted, enough)

    def _queues(self, wanted: Filter) -> list[str]:
        return [wanted.queue] if wanted.queue else self.app.store.run(queries.queues_with_jobs())

    def overdue(self, text_filter: TextFilter, wanted: Filter, enough: int) -> Iterator[Row]:
        """The scheduled jobs whose time has come are queued, although only a worker moves them."""
        now = self.app.store.run(queries.now())
        due_from = now if wanted.state == "scheduled" else 0.0
        for row in self.place("scheduled", "", text_filter, wanted, enough, due_from=due_from):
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
        if wanted.state in ("", "queued", "blocked", "throttled") and not self._has_none(wanted.state):
            yield from self.place("parked", "", text_filter, wanted, enough)

    def _has_none(self, state: str) -> bool:
        """Blocked and throttled jobs are stored with others, so their counts can spare a long search."""
        if state not in ("blocked", "throttled") or self._with_later_steps:
            return False
        return not any(
            getattr(size, state) for size in self.app.store.run(queries.sizes(quick=True)).values()
        )

    def attempts(
        self, text_filter: TextFilter, state: str, keep: Callable[[history.Entry], bool]
    ) -> Iterator[Row]:
        """Newest first."""
        for consumer, entry in self.entries(text_filter, state):
            if keep(entry):
                yield rows.of_attempt(self.app, consumer, entry)
                if self.is_late():
                    return

    def matching_attempts(self, wanted: Filter) -> Iterator[Row]:
        for consumer, entry in self.entries(wanted.text_filter(_UNSEEN_IN_HISTORY), wanted.state):
            if wanted.state in ("", entry.state) and wanted.may_match(entry.id, entry.name, entry.queue):
                if self._may_hold_text(entry, wanted):
                    row = rows.of_attempt(self.app, consumer, entry)
                    if isinstance(entry.call, bytes):
                        self._search_call(row, "native", entry.call, wanted)
                    yield row
                if self.is_late():
                    return

    def _may_hold_text(self, entry: history.Entry, wanted: Filter) -> bool:
        """This spares making a row of each entry that only shares a batch with a match."""
        if isinstance(entry.call, bytes) or not wanted.text:
            return True
        summary = entry.call or ()
        if any(wanted.text in text for text in (entry.id, entry.name, entry.reason, entry.trace, *summary)):
            return True
        if entry.started + entry.took >= wanted.since and any(abridged.GAP in text for text in summary[:2]):
            self.unread.add(entry.id)
        return False

    def entries(self, text_filter: TextFilter, state: str) -> Iterator[tuple[str, history.Entry]]:
        """Newest first, each with its consumer. Many will not match."""
        lives = self.app.store.run(history.lives())
        feeds = [feed.kept_for(life) for life in lives for feed in history.feeds_of(state)]
        recent = self._journals()
        each = (self._not_among(recent, feed, text_filter) for feed in feeds)
        return heapq.merge(recent, *map(_newest_first, each), key=_age)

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


def _later_steps(found: Match, wanted: Filter) -> list[Row]:
    return [row for row in rows.later_steps(found) if wanted.may_match(row.id, row.name, row.queue)]


def _age(attempt: tuple[str, history.Entry]) -> float:
    return -attempt[1].started - attempt[1].took


def _newest_first(attempts: Iterator[tuple[str, history.Entry]]) -> Iterator[tuple[str, history.Entry]]:
    """Journals reach a feed some seconds late, so a feed is only nearly in order."""
    while some := sorted(islice(attempts, 400), key=_age):
        yield from some


def search(app: App, wanted: Filter, limit: float = math.inf, seconds: float = math.inf) -> Results:
    """Running and lost jobs, the history and the dead letters, newest first, then waiting jobs in order."""
    wanted = wanted.within(app)
    # Steps that are not yet jobs are in no count, so only a search for something lists them.
    scan = Scan(app, seconds, with_later_steps=bool(wanted.text or wanted.task or wanted.ids))
    results, seen = Results(), set[object]()
    for row in _candidates(scan, wanted, int(min(limit + 1, 500))):
        identity = (row.id, row.key, row.at) if wanted.state not in ("", "blocked") else row.id
        if identity not in seen and wanted.matches(row):
            if len(results.rows) >= limit:
                results.more = True
                break
            seen.add(identity)
            results.rows.append(row)
    results.out_of_time, results.looked_at = scan.out_of_time and not results.more, scan.looked_at
    if not results.more:
        results.gaps = _gaps(scan, wanted, results.rows)
    return results


def later_step(app: App, job_id: str) -> Row | None:
    """A chord's body, or a step of a Celery chain, is not yet a job. Another one carries it."""
    scan, wanted = Scan(app, _SECONDS_FOR_A_STEP, with_later_steps=True), Filter(ids=[job_id])
    text_filter = wanted.text_filter()
    places = chain(
        scan.running(text_filter, wanted),
        scan.lost(text_filter, wanted),
        scan.place("parked", "", text_filter, wanted, 1),
        scan.waiting(text_filter, wanted, 1),
    )
    if (row := next(places, None)) and app.store.run(queries.is_revoked(job_id)):
        row.state, row.waits_for = "aborted", ""
    return row


def _gaps(scan: Scan, wanted: Filter, found: list[Row]) -> list[str]:
    if wanted.ids and {row.id for row in found} >= set(wanted.ids):
        return []
    sentences = gaps.of_arguments(len(scan.unread - {row.id for row in found}))
    if wanted.state in ("", "lost", *ENDED):
        sentences += gaps.of_history(scan.app, wanted.state, wanted.since)
    return sentences + (gaps.of_letters(scan.app) if wanted.state in ("", "dead") else [])


def _unless_sent_again(app: App, attempts: Iterator[Row], wanted: Filter) -> Iterator[Row]:
    """A replayed job is listed as it is now, unless the search is for something in its failure."""
    waiting = set[str]()
    for row in attempts:
        if row.state == "failed" and row.id not in waiting and wanted.matches(row):
            for state, job in app.store.run(queries.deliveries(row.id)):
                live = rows.of_job(app, Match(job.key, state, None, "", job))
                live.holds_text = row.holds_text
                if (
                    state != "running"
                    and wanted.may_match(job.id, job.name, job.queue)
                    and wanted.matches(live)
                ):
                    waiting.add(row.id)
        if row.id not in waiting:
            yield row


def _candidates(scan: Scan, wanted: Filter, enough: int) -> Iterator[Row]:
    text_filter, state = wanted.text_filter(_UNSEEN_IN_JOBS), wanted.state
    if state in ("", "running"):
        yield from scan.running(text_filter, wanted)
    if state in ("", "lost"):
        yield from scan.lost(text_filter, wanted)
    if state in ("", "lost", "aborted"):
        yield from scan.recovered(text_filter, wanted, enough)
    if state in ("", "lost", *ENDED):
        attempts = scan.matching_attempts(wanted)
        yield from attempts if state else _unless_sent_again(scan.app, attempts, wanted)
    if state == "aborted":
        yield from scan.aborted(text_filter, wanted, enough)
    if state in ("", "dead"):
        yield from scan.place("dead", "", text_filter, wanted, enough)
    yield from scan.waiting(text_filter, wanted, enough)
