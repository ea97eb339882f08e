"""Each entry's last run, kept in the queue's Redis and shared by all of an app's beats.

A run is recorded by compare-and-set in the script that enqueues it, so it is sent and recorded, or neither.
"""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Protocol, TypeVar

from shim.core.errors import AccessDenied, BrokerError
from shim.core.interface.queue import Effect, Steps, Swap, patiently, tables, transitions
from shim.interop import scopes

if TYPE_CHECKING:
    from shim.interop.protocols import CeleryApp

logger = logging.getLogger("celery.beat")

TABLE = "beat"
CLAIMS = "beat-claims"
# A database of entries keeps its own history, so its records only have to outlast the other beats' lag.
_KEEP_UNDECLARED = 86400
_RETRY_DELAY = 1.0
_JITTER = 1.0  # Two estimates of one moment differ by less than this.

T = TypeVar("T")


class Schedule(Protocol):
    def is_due(self, last_run_at: datetime, /) -> tuple[bool, float]: ...

    def remaining_estimate(self, last_run_at: datetime, /) -> timedelta: ...


class Entry(Protocol):
    """A `ScheduleEntry` of compat's or of Celery's."""

    last_run_at: datetime
    total_run_count: int

    @property
    def name(self) -> str | None: ...

    @property
    def task(self) -> str | None: ...

    @property
    def options(self) -> Mapping[str, object] | None: ...

    @property
    def schedule(self) -> Schedule: ...

    def default_now(self) -> datetime: ...


@dataclass(frozen=True)
class Run:
    at: float
    """When the entry last fired or, while `count` is 0, when a beat first met it."""
    count: int
    declared: bool
    """Whether the entry is in `beat_schedule`, rather than in a scheduler's own database."""
    schedule: str
    next: float | None = None
    """When it was next due, under the schedule of that time. It shows an edit, and the dashboard reads it."""

    def encode(self) -> str:
        return json.dumps(asdict(self))

    def time_for(self, entry: Entry) -> datetime:
        return datetime.fromtimestamp(self.at, _now(entry).tzinfo)

    def is_newer_than(self, entry: Entry) -> bool:
        return self.count > 0 and self.at > _last_run(entry)

    def wait_after(self, entry: Entry) -> float:
        """Seconds until the entry is due, counting from this run."""
        ran_at, now = self.time_for(entry), _now(entry)
        due, pause = entry.schedule.is_due(ran_at)
        if not due:
            return float(pause)
        if not entry.schedule.is_due(now)[0]:
            return 0
        # The schedule ignores its last run, as a one-off time does. It is due if that time has come since.
        elapsed = now.timestamp() - self.at
        with suppress(NotImplementedError):
            if -elapsed < entry.schedule.remaining_estimate(ran_at).total_seconds() <= 0:
                return 0
        return max(float(pause) - elapsed, 0)


def next_run(schedule: Schedule, last: float, now: float) -> float | None:
    """None for a one-off time that has passed, or a schedule that cannot tell."""
    with suppress(Exception):
        upcoming: float = now + schedule.remaining_estimate(datetime.fromtimestamp(last, UTC)).total_seconds()
        return upcoming if upcoming > last else None
    return None


def _is_crontab(schedule: Schedule) -> bool:
    """Celery's, compat's and the add-ons' have no class in common."""
    return hasattr(schedule, "day_of_week")


def _next_tick(entry: Entry, last: float) -> float | None:
    """When a crontab is due after `last`, which is now if it is overdue."""
    with suppress(Exception):  # The scheduler reports a schedule that is broken.
        due, pause = entry.schedule.is_due(datetime.fromtimestamp(last, _now(entry).tzinfo))
        return _now(entry).timestamp() + (0 if due else pause)
    return None


def _report(error: Exception) -> None:
    if isinstance(error, AccessDenied):
        raise error
    logger.error("beat: %s Trying again in %g s.", error, _RETRY_DELAY)


def _decode(text: str | None) -> Run | None:
    return Run(**json.loads(text)) if text else None


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _now(entry: Entry) -> datetime:
    return _aware(entry.default_now())


def _last_run(entry: Entry) -> float:
    return _aware(entry.last_run_at).timestamp() if entry.last_run_at else float("-inf")


class BeatRuns:
    def __init__(self, app: CeleryApp) -> None:
        self.app = app
        self.declared: set[str] = set()
        self._sent: dict[str, tuple[Run, float]] = {}

    def owner(self) -> list[str]:
        """Apps that share a Redis may use the same names for their entries."""
        names = [self.app.main or "__main__", self.app.conf.task_default_queue]
        scope = scopes.control(self.app.conf)
        return [*names, scope] if scope else names

    def field(self, entry: Entry, owner: Sequence[str] = ()) -> str:
        queue = (entry.options or {}).get("queue")
        return json.dumps([*(owner or self.owner()), entry.name, entry.task, getattr(queue, "name", queue)])

    def ask(self, steps: Callable[[], Steps[T]]) -> T:
        """Wait out an outage: beat can do nothing else meanwhile, and giving up would skip a run."""
        return patiently(lambda: self.app.native.store.run(steps()), report=_report, pause=_RETRY_DELAY)

    def apply(self, effects: Sequence[Effect]) -> bool:
        """Like `ask`, but it repeats the one request, which Redis knows if it has already applied it."""
        return self.app.native.store.run(
            transitions.enqueue(effects),
            lambda store, error, repeat: patiently(repeat, report=_report, pause=_RETRY_DELAY),
        )

    def _run_of(self, entry: Entry, at: float, count: int) -> Run:
        declared = entry.name in self.declared
        if _is_crontab(entry.schedule):
            upcoming = _next_tick(entry, at)
        else:
            upcoming = None if declared else next_run(entry.schedule, at, _now(entry).timestamp())
        return Run(at, count, declared, repr(entry.schedule), upcoming)

    def catch_up(
        self, entries: Iterable[Entry], without_history: Collection[str], edited_within: float | None
    ) -> None:
        """Bring the entries' last runs up to date with what any beat has recorded.

        `edited_within` is how long ago an entry may have been edited, or None as beat starts.
        """
        stored = self.ask(lambda: tables.read(TABLE))
        for entry in entries:
            run = _decode(stored.get(self.field(entry)))
            if run is None and entry.name in self.declared:
                # The record may be from before the app had a scope, or before records named one.
                run = self._record_start(entry, stored.get(self.field(entry, self.owner()[:2])))
            if run is None:
                continue
            if run.is_newer_than(entry) or entry.name in without_history:
                entry.last_run_at = run.time_for(entry)
                if entry.name in self.declared:
                    entry.total_run_count = run.count
            if _is_crontab(entry.schedule):
                self._follow_edit(entry, run, edited_within)

    def _record_start(self, entry: Entry, inherited: str | None) -> Run | None:
        """Note when a new entry began, so that a restart before its first run does not put that run off."""
        first = inherited or self._run_of(entry, _last_run(entry), entry.total_run_count).encode()
        return _decode(self.ask(lambda: tables.setdefault(TABLE, self.field(entry), first)))

    def _follow_edit(self, entry: Entry, run: Run, edited_within: float | None) -> None:
        """A crontab that is due before its recorded time was edited, and owes nothing from before that."""
        now, upcoming = _now(entry), _next_tick(entry, _last_run(entry))
        if upcoming is None or (run.next is not None and run.next < now.timestamp() + _JITTER):
            return
        # A database may have been edited at any time while beat was down, but code changes with a deploy.
        can_date_edit = edited_within is not None or self._is_in_code(entry)
        if run.next is not None and upcoming <= _now(entry).timestamp() and can_date_edit:
            edited_at = max(now.timestamp() - (edited_within or 0), _last_run(entry))
            entry.last_run_at = datetime.fromtimestamp(edited_at, now.tzinfo)
            upcoming = _next_tick(entry, edited_at) or upcoming
        if abs(upcoming - (run.next or 0)) > _JITTER:
            edited = replace(run, schedule=repr(entry.schedule), next=upcoming)
            swap = Swap(TABLE, self.field(entry), run.encode(), edited.encode())
            self.ask(lambda: transitions.enqueue([swap]))

    def _is_in_code(self, entry: Entry) -> bool:
        """A database's scheduler copies `beat_schedule` in as it starts, and declares nothing."""
        return entry.name in self.declared or entry.name in (self.app.conf.beat_schedule or ())

    def latest(self, entry: Entry) -> Run | None:
        return _decode(self.ask(lambda: tables.get(TABLE, self.field(entry))))

    def covers(self, run: Run, entry: Entry) -> bool:
        """Whether `run` already is the run for which the entry seems due."""
        mine, last_run_then = self._sent.get(self.field(entry), (None, None))
        if run == mine and _last_run(entry) != last_run_then:
            return False  # The entry has moved on since, even if it noted a slightly earlier time.
        return run.is_newer_than(entry) and run.wait_after(entry) > 0

    def send(self, entry: Entry, previous: Run | None, effects: Sequence[Effect]) -> Run | None:
        """Apply the effects as the run after `previous`. None if another beat was first."""
        field, last_run = self.field(entry), _last_run(entry)
        count = previous.count if previous else 0
        tried: list[Run] = []

        def attempt() -> Steps[Run | None]:
            # A record also changes with no run, when a beat first meets the entry or sees it edited.
            while (stored := _decode((yield from tables.get(TABLE, field)))) is None or stored.count == count:
                tried.append(run := self._run_of(entry, _now(entry).timestamp(), count + 1))
                swap = Swap(TABLE, field, stored.encode() if stored else "", run.encode())
                if (yield from transitions.enqueue([swap, *effects])):
                    return run
                if ((yield from tables.get(TABLE, field)) or "") == swap.expected:
                    raise BrokerError(f"Redis did not record the run of {entry.name}.")
            return stored if stored in tried else None  # An outage may have swallowed the reply.

        if run := self.ask(attempt):
            self._sent[field] = (run, last_run)
        return run

    def forget_removed(self, entries: Iterable[Entry]) -> None:
        """Drop the records of entries that left `beat_schedule`, so that one put back starts afresh."""
        kept, owner = set(map(self.field, entries)), self.owner()
        self._forget(
            lambda field, run: run.declared and field not in kept and json.loads(field)[:-3] == owner
        )

    def forget_old(self) -> None:
        old = time.time() - _KEEP_UNDECLARED
        self._forget(lambda field, run: not run.declared and max(run.at, run.next or 0) < old)

    def _forget(self, unwanted: Callable[[str, Run], bool]) -> None:
        stored = self.ask(lambda: tables.read(TABLE))
        fields = [field for field, text in stored.items() if unwanted(field, Run(**json.loads(text)))]
        self.ask(lambda: tables.delete(TABLE, *fields))
        self.ask(lambda: tables.delete(CLAIMS, *fields, *(f"late {field}" for field in fields)))
        for field in fields:
            self._sent.pop(field, None)
