"""One line of the schedule."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import total_ordering
from typing import Any, Self

from kombu.utils.functional import reprcall

from shim.compat._state import app_or_default
from shim.compat.schedules import maybe_schedule

_EDITABLE = ("task", "schedule", "args", "kwargs", "options")


class BeatLazyFunc:
    """An argument that is worked out each time its entry fires."""

    def __init__(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
        self._call = (func, args, kwargs)

    def __call__(self) -> Any:
        func, args, kwargs = self._call
        return func(*args, **kwargs)

    delay = __call__


def _evaluated(value: Any) -> Any:
    return value() if isinstance(value, BeatLazyFunc) else value


def _evaluate_entry_args(entry_args: Iterable[Any] | None) -> list[Any]:
    return [_evaluated(value) for value in entry_args or ()]


def _evaluate_entry_kwargs(entry_kwargs: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: _evaluated(value) for name, value in (entry_kwargs or {}).items()}


@total_ordering
class ScheduleEntry:
    name: Any = None
    schedule: Any = None
    args: Any = None
    kwargs: Any = None
    options: Any = None
    last_run_at: Any = None
    total_run_count = 0

    def __init__(
        self,
        name: str | None = None,
        task: str | None = None,
        last_run_at: datetime | None = None,
        total_run_count: int | None = None,
        schedule: Any = None,
        args: Any = (),
        kwargs: Any = None,
        options: Any = None,
        relative: bool = False,
        app: Any = None,
    ) -> None:
        self.app = app
        self.name = name
        self.task = task
        self.args = args
        self.kwargs = kwargs or {}
        self.options = options or {}
        self.schedule = maybe_schedule(schedule, relative, app)
        self.last_run_at = last_run_at or self.default_now()
        self.total_run_count = total_run_count or 0

    def default_now(self) -> datetime:
        now: datetime = (self.schedule or app_or_default(self.app)).now()
        return now

    _default_now = default_now

    def is_due(self) -> Any:
        return self.schedule.is_due(self.last_run_at)

    def _next_instance(self, last_run_at: datetime | None = None) -> Self:
        """A copy that has run once more."""
        fields = dict(self)
        fields.update(last_run_at=last_run_at or self.default_now(), total_run_count=self.total_run_count + 1)
        return type(self)(**fields)

    __next__ = next = _next_instance

    def update(self, other: "ScheduleEntry") -> None:
        """Take another entry's definition, and keep this one's history."""
        vars(self).update({field: getattr(other, field) for field in _EDITABLE})

    def editable_fields_equal(self, other: "ScheduleEntry") -> bool:
        return all(getattr(self, field) == getattr(other, field) for field in _EDITABLE)

    def __eq__(self, other: object) -> bool:
        return self.editable_fields_equal(other) if isinstance(other, ScheduleEntry) else NotImplemented

    def __lt__(self, other: object) -> bool:
        # Only breaks ties in the scheduler's heap.
        return id(self) < id(other) if isinstance(other, ScheduleEntry) else NotImplemented

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(vars(self).items())

    def __reduce__(self) -> tuple[Any, ...]:
        history = (self.name, self.task, self.last_run_at, self.total_run_count)
        return type(self), (*history, self.schedule, self.args, self.kwargs, self.options)

    def __repr__(self) -> str:
        call = reprcall(self.task, self.args or (), self.kwargs or {})
        return f"<{type(self).__name__}: {self.name} {call} {self.schedule}>"
