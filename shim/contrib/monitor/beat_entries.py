"""Beat's entries, from `beat_schedule` and django-celery-beat's tables, and when each will next run."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from shim.compat.app.base import Celery
    from shim.interop.beat_runs import Run


class BeatEntry(NamedTuple):
    name: str
    task: str
    schedule: Any
    """None if a row has none that can be read."""
    source: str
    last_run: float | None = None
    changed: float | None = None
    starts: float | None = None
    expires: float | None = None
    is_enabled: bool = True
    is_one_off: bool = False
    run_count: int = 0

    def outlook(self, run: Run | None, now: float) -> tuple[float | None, str]:
        """Its next run and its status. `run` is beat's own record, which a row may lag behind."""
        has_run = self.run_count or (run and run.count and run.at > (self.changed or 0))
        if self.expires and self.expires <= now:
            return None, "expired"
        if not self.is_enabled:
            return None, "disabled"
        if self.schedule is None:
            return None, "invalid"
        if self.is_one_off and has_run:
            return None, "done"
        upcoming = self._next_run(run, now)
        if upcoming and self.expires and self.expires <= upcoming:
            return None, "expires first"
        return upcoming, "not started" if self.starts and self.starts > now else ""

    def _next_run(self, run: Run | None, now: float) -> float | None:
        from shim.interop.beat_runs import next_run

        if clocked := getattr(self.schedule, "clocked_time", None):
            return max(_unix(clocked) or 0, self.starts or 0, self.changed or 0)
        # A row that was switched off and on again has no last run, and counts from that change.
        since = max(run.at if run else 0, self.last_run or self.changed or 0) or now
        upcoming = next_run(self.schedule, since, now)
        has_run = self.last_run or (run and run.count)
        if self.starts and (not has_run or (upcoming and upcoming < self.starts)):
            begins = max(self.starts, self.changed or 0)
            is_interval = hasattr(self.schedule, "run_every")
            return begins if is_interval else next_run(self.schedule, begins - 1, now)
        if upcoming and run and run.next and upcoming < now < run.next:  # It was edited to an earlier time.
            return run.next
        return upcoming


def declared(app: Celery) -> Iterator[BeatEntry]:
    from shim.compat.schedules import maybe_schedule

    for name, entry in app.conf.beat_schedule.items():
        schedule = maybe_schedule(entry["schedule"], entry.get("relative"), app)
        yield BeatEntry(name, entry["task"], schedule, "beat_schedule")


def in_django() -> list[BeatEntry] | None:
    """None if the tables cannot be read."""
    if not (models := sys.modules.get("django_celery_beat.models")):
        return None
    from django.db import DatabaseError, connections

    rows = models.PeriodicTask.objects.select_related("interval", "crontab", "solar", "clocked")
    try:
        return [_of_row(row) for row in rows]
    except DatabaseError:
        return None
    finally:
        connections.close_all()  # No request's end will close this thread's connections.


def _of_row(row: Any) -> BeatEntry:
    try:
        schedule = row.schedule
    except Exception:  # One row that was saved without validation must not hide the others.
        schedule = None
    return BeatEntry(
        row.name,
        row.task,
        schedule,
        "database",
        last_run=_unix(row.last_run_at),
        changed=_unix(row.date_changed),
        starts=_unix(row.start_time),
        expires=_unix(row.expires),
        is_enabled=row.enabled,
        is_one_off=row.one_off,
        run_count=row.total_run_count,
    )


def _unix(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
