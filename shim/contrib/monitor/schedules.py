"""Recurring jobs, with their last and next runs: native cron tasks and beat's entries."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from shim.contrib.monitor import beat_entries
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
    status: str = ""
    """Empty, or why it does not run as its schedule says: disabled, expired, done, invalid or not started."""

    def is_overdue(self, now: float) -> bool:
        return self.next_run is not None and self.next_run < now - OVERDUE_AFTER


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


def lacks_beat(subject: Subject, entries: Sequence[Recurring]) -> bool:
    """Whether some of the entries have runs to come, and no beat to send them."""
    if not any(each.source != "cron" and each.next_run for each in entries):
        return False
    from shim.interop import beat_presence

    return not subject.native.store.run(beat_presence.is_running(subject.celery))


def _beat_entries(subject: Subject, now: float) -> Iterator[Recurring]:
    from shim.interop import beat_runs

    app, recorded = subject.celery, {}
    for field, text in subject.native.store.run(tables.read(beat_runs.TABLE)).items():
        *owner, name, task, _ = json.loads(field)
        if owner == beat_runs.BeatRuns(app).owner():
            recorded[name] = task, beat_runs.Run(**json.loads(text))
    stored = beat_entries.in_django()
    for each in {each.name: each for each in (*beat_entries.declared(app), *(stored or ()))}.values():
        _, run = recorded.pop(each.name, (None, None))
        last = max(run.at if run and run.count else 0, each.last_run or 0) or None
        upcoming, status = each.outlook(run, now)
        schedule = _described(repr(each.schedule)) if each.schedule else ""
        if hasattr(each.schedule, "day_of_week") and str(each.schedule.tz) not in schedule:
            schedule += f" {each.schedule.tz}"
        schedule = f"once, {schedule}" if each.is_one_off else schedule
        yield Recurring(each.name, each.task, schedule, each.source, last, upcoming, status)
    for name, (task, run) in recorded.items():
        if stored is None and not run.declared:
            yield Recurring(name, task, _described(run.schedule), "scheduler", run.at, run.next)


def _described(text: str) -> str:
    text = " ".join(text.strip().strip("<>").split()).removeprefix("crontab: ")
    text = re.sub(r" \(m/h/[A-Za-z/]+\)", "", text)
    return text.replace("freq: ", "every ", 1).replace("clocked: ", "at ", 1)
