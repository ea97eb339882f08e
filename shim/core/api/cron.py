"""Recurring tasks. Every worker schedules them, and a compare-and-set makes each tick fire once."""

import math
from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING, Any

from shim.core.durations import Duration, seconds
from shim.core.errors import ConfigError
from shim.core.model.effects import Swap
from shim.core.numbers import as_number
from shim.core.ops import tables

if TYPE_CHECKING:
    from shim.core.api.task import Task

TABLE = "cron"
NEXT_TABLE = "cron-next"


class Schedule:
    def __init__(self, expression: str | None, every: Duration | None, tz: str | tzinfo | None) -> None:
        if (expression is None) == (every is None):
            raise ConfigError("A cron task takes either five fields, such as '*/5 * * * *', or every=.")
        if every is not None and tz is not None:
            raise ConfigError("every= counts elapsed time, so it takes no tz=.")
        self.every = None if every is None else seconds(as_number(every), "every", positive=True)
        self.expression = None if expression is None else " ".join(str(expression).split())
        self.zone = _zone(tz)
        if self.expression is not None:
            from cronsim import CronSimError

            try:
                if len(self.expression.split()) != 5:
                    raise CronSimError("It needs five fields: minute, hour, day, month and weekday")
                self.next_after(datetime.now(UTC).timestamp())
            except (CronSimError, StopIteration) as error:
                raise ConfigError(
                    f"Bad cron expression {expression!r}. {str(error) or 'It never fires'}."
                ) from None

    def __str__(self) -> str:
        return f"every {self.every:g} s" if self.every else f"{self.expression} ({self.zone})"

    def next_after(self, moment: float) -> float:
        if self.every:
            return (math.floor(moment / self.every) + 1) * self.every
        from cronsim import CronSim

        assert self.expression
        ticks = CronSim(self.expression, datetime.fromtimestamp(moment, self.zone))
        # In the hour that repeats, the next match on the wall clock may be in the past.
        return next(tick for tick in map(datetime.timestamp, ticks) if tick > moment)


def _zone(tz: str | tzinfo | None) -> tzinfo:
    if tz is None or isinstance(tz, tzinfo):
        return tz or UTC
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(tz.strip())
    except (KeyError, ValueError, OSError, AttributeError):
        raise ConfigError(f"Unknown time zone {tz!r}. Use a name such as 'Europe/Berlin'.") from None


def planned_after(last: str, plan: str | None) -> float:
    """The tick that a worker last expected to follow the firing at `last`, or 0 if none noted one."""
    since, _, due = (plan or "").partition(" ")
    return float(due) if since == last else 0.0


class Ticker:
    """Fires one task. The stored time is that of its last firing, so missed ticks become one."""

    def __init__(self, task: "Task[..., Any]", schedule: Schedule) -> None:
        self._task = task
        self._schedule = schedule
        self._owes_since: float | None = None

    def fire_if_due(self, now: float) -> float:
        """Returns the seconds until the next tick."""
        app, name = self._task.app, self._task.name
        last = app.store.run(tables.setdefault(TABLE, name, repr(now)))
        if self._owes_since is None:
            # If no tick was expected yet, any that the schedule has in the past came with an edit.
            planned = planned_after(last, app.store.run(tables.get(NEXT_TABLE, name)))
            self._owes_since = now if planned > now else 0.0
        due = self._schedule.next_after(max(float(last), self._owes_since))
        if due <= now:
            app.producer.send_sync(self._task.call(), Swap(TABLE, name, last, repr(now)))
            # Another worker may have been first.
            last = app.store.run(tables.setdefault(TABLE, name, repr(now)))
            due = self._schedule.next_after(now)
        app.store.run(tables.write(NEXT_TABLE, {name: f"{last} {due!r}"}))
        return due - now
