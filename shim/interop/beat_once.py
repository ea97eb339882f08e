"""Sending each run of an entry once, however many beats find it due, in both modes."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from shim.core.errors import ShimError
from shim.core.interface.queue import Effect, Put, Swap, tables
from shim.interop import gateway
from shim.interop.beat_claim import Claim
from shim.interop.beat_runs import CLAIMS, BeatRuns, Entry, Run

if TYPE_CHECKING:
    from shim.interop.protocols import CeleryApp

T = TypeVar("T")

logger = logging.getLogger("celery.beat")

_CLEAN_UP_EVERY = 3600

CURRENT: ContextVar[OwedRun | None] = ContextVar("shim.beat", default=None)
"""The run that this context is sending."""


class OwedRun:
    """A run that this beat has claimed. Its first job records it, in the script that enqueues that job."""

    def __init__(self, runs: BeatRuns, entry: Entry, previous: Run | None, claim: Claim) -> None:
        self._runs, self._entry, self._previous, self._claim = runs, entry, previous, claim
        self._late_field = f"late {runs.field(entry)}"
        self.recorded: Run | None = None
        self.has_failed = False
        """The sending raised. Unless the run was recorded by then, it is left to another beat."""

    def send(self, effects: Sequence[Effect]) -> None:
        if self.recorded or not any(isinstance(effect, Put) for effect in effects):
            self._runs.apply(effects)
        else:
            self.record(effects)

    def record(self, effects: Sequence[Effect] = ()) -> None:
        """Raises if another beat has sent the run, so that nothing announces this one's call."""
        runs, entry = self._runs, self._entry
        self.recorded = runs.send(entry, self._previous, effects)
        if not self.recorded:
            leave = Swap(CLAIMS, self._late_field, self._claim.holder, "")
            if not runs.apply([leave, *effects]):
                raise ShimError(f"Another beat sent {entry.name} while this one was held up.")
            self.recorded = runs.latest(entry)
        self._claim.release()

    def record_as_empty(self) -> None:
        """The application chose to send nothing, perhaps because the beat before this one holds its lock.

        That beat may only be slow, so it is given leave to send after all, or the lock would stay for good.
        """
        runs, leave = self._runs, []
        if late := self._claim.taken_from:
            unused = runs.ask(lambda: tables.get(CLAIMS, self._late_field))
            leave = [Swap(CLAIMS, self._late_field, unused or "", late)]
        self.recorded = runs.send(self._entry, self._previous, leave)


class Firing(NamedTuple, Generic[T]):
    was_called: bool
    value: T | None
    run: Run | None
    """It is the run whoever sent it, or None if none was recorded."""


class OnceSender:
    """Keeps one scheduler in step with the record of runs that all beats share."""

    def __init__(self, app: CeleryApp) -> None:
        self.app = app
        self.without_history: set[str] = set()
        """These entries know of no earlier run, so they take whatever is recorded."""
        self._runs = BeatRuns(app)
        self._cleaned_up_at = float("-inf")

    @property
    def _has_queue(self) -> bool:
        return not self.app.conf.task_always_eager

    def declare(self, names: Collection[str]) -> None:
        """Name the entries that come from `beat_schedule`."""
        self._runs.declared = set(names)

    def catch_up(self, entries: Sequence[Entry], at_start: bool, max_interval: float) -> None:
        """A running beat has seen any edit within `max_interval`, and a time since then may be meant."""
        if entries and self._has_queue:
            self._runs.catch_up(entries, self.without_history, None if at_start else max_interval)
            if at_start and self._runs.declared:
                self._runs.forget_removed(entries)
            self.without_history.clear()

    def send(self, entry: Entry, send: Callable[[], T]) -> Firing[T]:
        """Call `send` unless another beat has sent this run. A call within that one is part of the run."""
        if not self._has_queue:
            return Firing(True, send(), None)
        if owed := CURRENT.get():
            try:
                return Firing(True, send(), None)
            except Exception:
                owed.has_failed = True
                raise
        self._clean_up()
        claim = Claim(self._runs, self._runs.field(entry))
        try:
            claim.take()
            previous = self._runs.latest(entry)
            if previous and self._runs.covers(previous, entry):
                logger.debug("Scheduler: %s was already sent by another beat", entry.name)
                return Firing(False, None, previous)
            return self._send_owed(OwedRun(self._runs, entry, previous, claim), send)
        finally:
            claim.release()

    def _send_owed(self, owed: OwedRun, send: Callable[[], T]) -> Firing[T]:
        token = CURRENT.set(owed)
        try:
            with gateway.handing_to(owed.send, self.app):
                value = send()
        finally:
            CURRENT.reset(token)
        if not (owed.recorded or owed.has_failed):
            owed.record_as_empty()
        return Firing(True, value, owed.recorded)

    def _clean_up(self) -> None:
        if time.monotonic() - self._cleaned_up_at > _CLEAN_UP_EVERY:
            self._cleaned_up_at = time.monotonic()
            self._runs.forget_old()


def guard_overrides(scheduler: Any, base: Any, once: OnceSender) -> None:
    """Claim a run before a subclass's ways of sending it, and before an agent's patch of `apply_entry`."""

    def guarded(name: str) -> Callable[..., object]:
        def method(entry: Entry, *args: Any, **options: Any) -> object:
            override = getattr(type(scheduler), name)
            firing = once.send(entry, lambda: override(scheduler, entry, *args, **options))
            if firing.run and not firing.was_called:
                advance = name == "apply_async" and options.get("advance", args[1] if args[1:] else True)
                follow(scheduler, entry, firing.run, advance)
            return firing.value

        return method

    scheduler.apply_entry = guarded("apply_entry")
    if type(scheduler).apply_async is not base.apply_async:
        scheduler.apply_async = guarded("apply_async")


def follow(scheduler: Any, entry: Entry, run: Run, advance: bool) -> None:
    """Count an entry from the run that another beat sent. Without `advance`, it has been moved on already."""
    if following := scheduler.reserve(entry) if advance else scheduler.schedule.get(entry.name):
        following.last_run_at = run.time_for(entry)
