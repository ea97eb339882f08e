"""Recurring jobs, with their last and next runs: native cron tasks and beat's entries."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from shim.contrib.monitor.subject import Subject
from shim.core.interface.queue import App, cron, queries, tables

OVERDUE_AFTER = 360.0
"""Beat sleeps for up to five minutes."""


@dataclass
class Recurring:
    name: str
    task: str
    schedule: str
    source: str
    last_run: float | None
    next_run: float | None

    def is_overdue(self, now: float) -> bool:
        return self.next_run is not None and self.next_run < now - OVERDUE_AFTER


class _Defined(NamedTuple):
    name: str
    task: str
    schedule: Any
    source: str
    last_run: float | None = None
    since: float | None = None


def schedules(subject: Subject) -> list[Recurring]:
    """Soonest first."""
    run = subject.native.store.run
    now, fired = run(queries.now()), run(tables.read(cron.TABLE))
    plans, found = run(tables.read(cron.NEXT_TABLE)), []
    for name, schedule in subject.native.schedules.items():
        last = float(fired[name]) if name in fired else None
        is_on_time = name in fired and cron.planned_after(fired[name], plans.get(name)) > now
        upcoming = schedule.next_after(last if last and not is_on_time else now)
        found.append(Recurring(name, name, str(schedule), "cron", last, upcoming))
    if subject.celery:
        found += _beat_entries(subject, now)
    return sorted(found, key=lambda each: (each.next_run is None, each.next_run, each.name))


def due_ticks(app: App) -> dict[str, int]:
    """For each queue, how many cron tasks need a worker to fire them, or to start their schedule."""
    if not app.schedules:
        return {}
    run = app.store.run
    now, fired, counts = run(queries.now()), run(tables.read(cron.TABLE)), Counter[str]()
    plans = run(tables.read(cron.NEXT_TABLE))
    for name, schedule in app.schedules.items():
        if last := fired.get(name):
            # A tick that an edit has put in the past is not owed, so it is the next one that counts.
            due = schedule.next_after(float(last))
            is_due = due <= now and cron.planned_after(last, plans.get(name)) <= now
        counts[app.tasks[name].settings.queue] += not last or is_due
    return counts


def _beat_entries(subject: Subject, now: float) -> Iterator[Recurring]:
    from shim.compat.schedules import maybe_schedule
    from shim.interop import beat_runs

    app, recorded = subject.celery, {}
    for field, text in subject.native.store.run(tables.read(beat_runs.TABLE)).items():
        *owner, name, task, _ = json.loads(field)
        if owner == beat_runs.BeatRuns(app).owner():
            recorded[name] = task, beat_runs.Run(**json.loads(text))
    declared = (
        _Defined(
            name,
            entry["task"],
            maybe_schedule(entry["schedule"], entry.get("relative"), app),
            "beat_schedule",
        )
        for name, entry in app.conf.beat_schedule.items()
    )
    stored = _django_entries()
    for each in {each.name: each for each in (*declared, *(stored or ()))}.values():
        _, run = recorded.pop(each.name, (None, None))
        last = max(run.at if run and run.count else 0, each.last_run or 0) or None
        upcoming = beat_runs.next_run(each.schedule, last or (run.at if run else each.since or now), now)
        if upcoming and run and run.next and upcoming < now < run.next:  # It was edited to an earlier time.
            upcoming = run.next
        yield Recurring(each.name, each.task, _described(repr(each.schedule)), each.source, last, upcoming)
    for name, (task, run) in recorded.items():
        if stored is None and not run.declared:
            yield Recurring(name, task, _described(run.schedule), "scheduler", run.at, run.next)


def _django_entries() -> list[_Defined] | None:
    """django-celery-beat's, which may not have run yet. None if they cannot be read."""
    if not (models := sys.modules.get("django_celery_beat.models")):
        return None
    from django.db import DatabaseError, connections

    enabled = models.PeriodicTask.objects.filter(enabled=True)
    try:
        return [
            _Defined(
                row.name, row.task, row.schedule, "database", *map(_unix, (row.last_run_at, row.date_changed))
            )
            for row in enabled.select_related("interval", "crontab", "solar", "clocked")
        ]
    except DatabaseError:
        return None
    finally:
        connections.close_all()  # No request's end will close this thread's connections.


def _unix(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


def _described(text: str) -> str:
    return " ".join(text.strip().strip("<>").split()).replace("freq: ", "every ", 1).removeprefix("crontab: ")
