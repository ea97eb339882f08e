"""Deciding which entry is due, and sending it once."""

from __future__ import annotations

import heapq
import math
import time
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from shim.compat.beat.entry import ScheduleEntry, _evaluate_entry_args, _evaluate_entry_kwargs
from shim.compat.exceptions import ImproperlyConfigured
from shim.compat.schedules import crontab
from shim.compat.utils.functional import lazy as lazy_call
from shim.compat.utils.functional import maybe_evaluate
from shim.compat.utils.log import get_logger
from shim.compat.utils.time import maybe_make_aware
from shim.interop.beat_once import OnceSender, guard_overrides

if TYPE_CHECKING:
    from shim.compat.app.base import Celery
    from shim.compat.result import AsyncResult

logger = get_logger("celery.beat")

DEFAULT_MAX_INTERVAL = 300
_CLEANUP_TASK = "celery.backend_cleanup"
_PRIORITY = 5  # Every event has the same one.

Definition = ScheduleEntry | Mapping[str, Any]


class SchedulingError(Exception):
    """An entry could not be sent."""


class event_t(NamedTuple):
    time: float
    priority: int
    entry: ScheduleEntry


def _default_entries(app: Celery) -> dict[str, Definition]:
    """Results that do not expire by themselves are deleted at 04:00, or up to half a day later."""
    if not app.conf.result_expires or app.backend.supports_autoexpire:
        return {}
    nightly = crontab.from_string("0 4 * * *")
    return {_CLEANUP_TASK: {"task": _CLEANUP_TASK, "schedule": nightly, "options": {"expires": 12 * 3600}}}


def _checked(name: str, definition: Mapping[str, Any]) -> Mapping[str, Any]:
    for required in ("task", "schedule"):
        if definition.get(required) is None:
            raise ImproperlyConfigured(f"The beat_schedule entry {name!r} needs a {required!r}.")
    return definition


class Scheduler:
    """Keeps the entries in memory. A subclass may keep them anywhere, and override any step.

    `tick` calls `apply_entry`, which calls `apply_async`. Subclasses enter that chain at any of the three,
    so whichever comes first makes sure that the entry fires once among all beats.
    """

    Entry = ScheduleEntry
    logger = logger
    max_interval: float = DEFAULT_MAX_INTERVAL
    sync_every = 180
    sync_every_tasks: int | None = None
    producer = None  # Jobs go straight to the queue, but subclasses pass this along.

    # Subclasses written for Celery use these names, and `_do_sync`, `_maybe_entry` and `_when`.
    _heap: list[event_t] | None = None
    old_schedulers: dict[str, ScheduleEntry] | None = None
    _last_sync: float | None = None
    _tasks_since_sync = 0

    _firing = False

    def __init__(
        self,
        app: Celery,
        schedule: dict[str, ScheduleEntry] | lazy_call | None = None,
        max_interval: float | None = None,
        Producer: object = None,
        lazy: bool = False,
        sync_every_tasks: int | None = None,
        **kwargs: Any,
    ) -> None:
        self.app = app
        self.data: dict[str, ScheduleEntry] = {} if schedule is None else maybe_evaluate(schedule)
        self.max_interval = max_interval or app.conf.beat_max_loop_interval or self.max_interval
        self.sync_every_tasks = app.conf.beat_sync_every if sync_every_tasks is None else sync_every_tasks
        guard_overrides(self, Scheduler, self._once)
        if not lazy:
            self.setup_schedule()

    @cached_property
    def _once(self) -> OnceSender:
        return OnceSender(self.app)

    def get_schedule(self) -> dict[str, ScheduleEntry]:
        return self.data

    def set_schedule(self, schedule: dict[str, ScheduleEntry]) -> None:
        self.data = schedule

    schedule = property(get_schedule, set_schedule)

    @property
    def info(self) -> str:
        return ""

    def setup_schedule(self) -> None:
        self.merge_inplace(self.app.conf.beat_schedule)
        self.install_default_entries(self.schedule)

    def install_default_entries(self, data: Mapping[str, object]) -> None:
        defaults = _default_entries(self.app)
        self.update_from_dict({name: defaults[name] for name in defaults.keys() - data.keys()})

    def add(self, **kwargs: Any) -> ScheduleEntry:
        return self._put(self.Entry(app=self.app, **kwargs))

    def _put(self, entry: ScheduleEntry) -> ScheduleEntry:
        self.schedule[entry.name] = entry
        return entry

    def _maybe_entry(self, name: str, entry: Definition) -> ScheduleEntry:
        if isinstance(entry, (ScheduleEntry, self.Entry)):
            entry.app = self.app
            return entry
        return self.Entry(**{**_checked(name, entry), "name": name, "app": self.app})

    def _entries_of(self, definitions: Mapping[str, Definition]) -> dict[str, ScheduleEntry]:
        return {name: self._maybe_entry(name, definitions[name]) for name in definitions}

    def update_from_dict(self, dict_: Mapping[str, Definition]) -> None:
        self.schedule.update(self._entries_of(dict_))

    def merge_inplace(self, b: Mapping[str, Definition]) -> None:
        """Make the schedule hold just these entries, keeping the history of those it has."""
        schedule, wanted = self.schedule, self._entries_of(b)
        self._once.declare(wanted)
        self._once.without_history |= wanted.keys() - schedule.keys()
        for name, entry in list(schedule.items()):
            if name in wanted:
                entry.update(wanted.pop(name))
            else:
                del schedule[name]
        schedule.update(wanted)

    def is_due(self, entry: ScheduleEntry) -> tuple[bool, float | None]:
        return entry.is_due()

    def _due_and_wait(self, entry: ScheduleEntry) -> tuple[bool, float]:
        """Like `is_due`, but one broken entry does not hold up the rest."""
        try:
            due, wait = self.is_due(entry)
        except Exception:
            logger.exception("Scheduler: Cannot tell whether %s is due", entry.name)
            return False, self.max_interval
        return due, self.max_interval if wait is None else wait

    def adjust(self, n: float | None, drift: float = -0.01) -> float | None:
        return n + drift if n and n > 0 else n

    def _when(self, entry: ScheduleEntry, next_time_to_run: float | None) -> float:
        return maybe_make_aware(entry.default_now()).timestamp() + (next_time_to_run or 0)

    def schedules_equal(self, old_schedules: object, new_schedules: object) -> bool:
        return old_schedules == new_schedules

    def populate_heap(self, **_: object) -> None:
        entries = list(self.schedule.values())
        self._once.catch_up(entries, self._heap is None, self.max_interval)
        self._heap = sorted(map(self._first_event, entries))  # A sorted list is a heap.

    def _first_event(self, entry: ScheduleEntry) -> event_t:
        due, wait = self._due_and_wait(entry)
        return event_t(self._when(entry, 0 if due else wait), _PRIORITY, entry)

    def _current_heap(self) -> list[event_t]:
        """Return the entries' next events, worked out again if the schedule has changed."""
        schedule = self.schedule
        if self._heap is None or not self.schedules_equal(self.old_schedulers, schedule):
            self.old_schedulers = dict(schedule)
            self.populate_heap()
        return self._heap or []

    def _handle(self, event: event_t) -> event_t:
        """Send the event's entry if it is due, and return the entry's next event."""
        _, priority, entry = event
        due, wait = self._due_and_wait(entry)
        if due:
            entry = self._fire(entry, partial(self.apply_entry, entry, producer=self.producer), advance=True)
            still_due, until_next = self._due_and_wait(entry)  # Another beat may have sent it a while ago.
            wait = wait if still_due else until_next
        return event_t(self._when(entry, wait), priority, entry)

    def tick(self, **_: object) -> float:
        """Send the next entry if it is due. Return the seconds to sleep."""
        heap = self._current_heap()
        if not heap:
            return self.max_interval
        heapq.heapreplace(heap, self._handle(heap[0]))
        due_at, _priority, entry = heap[0]
        return min(max(due_at - self._when(entry, 0), 0), self.max_interval)

    def reserve(self, entry: ScheduleEntry) -> ScheduleEntry:
        return self._put(next(entry))

    def apply_entry(self, entry: ScheduleEntry, producer: object = None) -> None:
        def send() -> None:
            # Alerts and health checks match these lines, so they are Celery's.
            logger.info("Scheduler: Sending due task %s (%s)", entry.name, entry.task)
            try:
                result = self.apply_async(entry, producer=producer, advance=False)
            except Exception as exc:
                logger.exception("Message Error: %s", exc)
            else:
                logger.debug("%s sent. id->%s", entry.task, getattr(result, "id", None))

        self._fire(entry, send, advance=False)

    def apply_async(
        self, entry: ScheduleEntry, producer: object = None, advance: bool = True, **kwargs: Any
    ) -> AsyncResult[Any] | None:
        """Send the entry's task. Return its result, or None if another beat had sent it."""
        results = []
        self._fire(entry, lambda: results.append(self._send(entry)), advance)
        return results[0] if results else None

    def _send(self, entry: ScheduleEntry) -> AsyncResult[Any]:
        try:
            task = self.app.tasks.get(entry.task)
            send: Callable[..., AsyncResult[Any]] = (
                task.apply_async if task else partial(self.send_task, entry.task)
            )
            headers = {**(entry.options.get("headers") or {}), "celery_beat_task": True}
            options = {**entry.options, "headers": headers}
            return send(_evaluate_entry_args(entry.args), _evaluate_entry_kwargs(entry.kwargs), **options)
        except Exception as exc:
            raise SchedulingError(f"The entry {entry.name} could not be sent: {exc}") from exc

    def send_task(self, *args: Any, **kwargs: Any) -> AsyncResult[Any]:
        return self.app.send_task(*args, **kwargs)

    def _fire(self, entry: ScheduleEntry, send: Callable[[], None], advance: bool) -> ScheduleEntry:
        """Call `send` unless another beat has. The entry moves on afterwards, so a crash skips nothing."""
        is_outermost = not self._firing
        self._firing = True
        try:
            run = self._once.send(entry, send).run
        except SchedulingError:
            if advance:  # The same run would only fail again.
                self.reserve(entry)
            raise
        finally:
            self._firing = not is_outermost
        if advance:
            entry = self.reserve(entry)
            entry.last_run_at = run.time_for(entry) if run else entry.last_run_at
        if not is_outermost:
            return entry
        self._tasks_since_sync += 1
        if self.should_sync():
            self._do_sync()
        return entry

    def should_sync(self) -> bool:
        if self._last_sync is None:
            return True
        enough_sends = self._tasks_since_sync >= (self.sync_every_tasks or math.inf)
        return enough_sends or time.monotonic() > self._last_sync + self.sync_every

    def _do_sync(self) -> None:
        self._last_sync, self._tasks_since_sync = time.monotonic(), 0
        self.sync()

    def sync(self) -> None:
        """Save the entries, if this scheduler has somewhere to."""

    def close(self) -> None:
        self.sync()
