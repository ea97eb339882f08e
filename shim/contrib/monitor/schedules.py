"""Recurring jobs, with their last and next runs: native cron tasks and beat's entries."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from shim.contrib.monitor.subject import Subject
from shim.core import cron, queries, tables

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


def schedules(subject: Subject) -> list[Recurring]:
    """Soonest first."""
    run = subject.native.store.run
    now, fired = run(queries.now()), run(tables.read(cron.TABLE))
    found = []
    for name, schedule in subject.native.schedules.items():
        last = float(fired[name]) if name in fired else None
        found.append(Recurring(name, name, str(schedule), "cron", last, schedule.next_after(last or now)))
    if subject.celery:
        found += _beat_entries(subject, now)
    return sorted(found, key=lambda each: (each.next_run is None, each.next_run, each.name))


def _beat_entries(subject: Subject, now: float) -> Iterator[Recurring]:
    from shim.compat.schedules import maybe_schedule
    from shim.compat.translate import ledger

    app, recorded = subject.celery, {}
    for field, text in subject.native.store.run(tables.read(ledger.TABLE)).items():
        *owner, name, task, _ = json.loads(field)
        if owner == ledger.Ledger(app).owner():
            recorded[name] = task, ledger.Run(**json.loads(text))
    defined = {
        name: (entry["task"], entry["schedule"], entry.get("relative", False), "beat_schedule", None)
        for name, entry in app.conf.beat_schedule.items()
    } | _database_entries()
    for name, (task, written, relative, source, saved_run) in defined.items():
        schedule = maybe_schedule(written, relative, app=app)
        _, run = recorded.pop(name, (None, None))
        last = max(run.at if run and run.count else 0, saved_run or 0) or None
        upcoming = ledger.next_run(schedule, last or (run.at if run else now), now)
        yield Recurring(name, task, _described(repr(schedule)), source, last, upcoming)
    if "django_celery_beat.models" not in sys.modules:
        for name, (task, run) in recorded.items():
            if not run.declared:
                yield Recurring(name, task, _described(run.schedule), "scheduler", run.at, run.next)


def _database_entries() -> dict[str, tuple[Any, ...]]:
    """django-celery-beat's, which may not have run yet."""
    if not (models := sys.modules.get("django_celery_beat.models")):
        return {}
    from django.db import connections

    try:
        enabled = models.PeriodicTask.objects.filter(enabled=True)
        return {
            row.name: (
                row.task,
                row.schedule,
                False,
                "database",
                row.last_run_at and row.last_run_at.timestamp(),
            )
            for row in enabled.select_related("interval", "crontab", "solar", "clocked")
        }
    finally:
        connections.close_all()  # No request's end will close this thread's.


def _described(text: str) -> str:
    return " ".join(text.strip("<>").split()).replace("freq: ", "every ", 1).removeprefix("crontab: ")
