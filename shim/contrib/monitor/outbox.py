"""What waits in an app's outboxes. Their databases tell, even with no worker and no Redis."""

import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field

from shim.contrib.monitor.labels import counted, span
from shim.contrib.monitor.subject import Subject
from shim.contrib.outbox import names, registry
from shim.contrib.outbox.rows import Table, describe
from shim.core.errors import BrokerError
from shim.core.interface.queue import App, fleet, queries
from shim.core.interface.redis import outages

_LONG = 60.0


@dataclass
class Backlog:
    database: str
    waiting: int = 0
    oldest_wait: float = 0.0
    set_aside: int = 0
    of_others: dict[str, int] = field(default_factory=dict)
    """For each other queue whose rows have waited long, how many it has."""
    error: str = ""

    def waiting_note(self) -> str:
        if not self.waiting:
            return f"Nothing waits in the outbox in {self.database}."
        count, age = counted(self.waiting, "call"), span(self.oldest_wait)
        return f"The outbox in {self.database} holds {count}, and the oldest has waited {age}."

    def set_aside_note(self) -> str:
        return f"The outbox in {self.database} has set aside {counted(self.set_aside, 'call')}."

    def notes(self) -> list[str]:
        if self.error:
            return [f"The outbox in {self.database} cannot be read ({self.error})."]
        aside = [f"{self.set_aside_note()} See: shim outbox list"] if self.set_aside else []
        return [self.waiting_note(), *aside]


def own_names(app: App) -> set[str]:
    """The names under which rows are this app's."""
    return {names.of(app), *_told_names(app)}


def _told_names(app: App) -> set[str]:
    with suppress(BrokerError), outages.patient_for(0):
        return app.store.run(names.stored())
    return set()


def tables(subject: Subject) -> list[Table]:
    """A health probe must stay quick, so the app's modules are loaded only on a sign of an outbox."""
    app = subject.native
    if subject.celery and not registry.tables_of(app) and (_is_in_django() or _told_names(app)):
        subject.celery.loader.import_default_modules()
    return registry.tables_of(app)


def _is_in_django() -> bool:
    if "django" not in sys.modules or not os.environ.get("DJANGO_SETTINGS_MODULE"):
        return False
    from django.conf import settings

    return any(each.startswith("shim.contrib.django_outbox") for each in settings.INSTALLED_APPS)


def backlogs(subject: Subject) -> list[Backlog]:
    found = tables(subject)
    own = own_names(subject.native) if found else set()
    return [backlog for table in found if (backlog := _measure(table, own))]


def _measure(table: Table, own: set[str]) -> Backlog | None:
    backlog = Backlog(table.label)
    try:
        with table.open() as rows:
            if rows is None:
                return None
            counts = rows.counts()
    except Exception as error:  # Each database library has errors of its own.
        backlog.error = describe(error)
        return backlog
    for app, waiting, set_aside, oldest_ms in counts:
        age = max(time.time() - oldest_ms / 1000, 0.0) if oldest_ms else 0.0
        if app in own:
            backlog.waiting += waiting
            backlog.set_aside += set_aside
            backlog.oldest_wait = max(backlog.oldest_wait, age)
        elif age > _LONG:
            backlog.of_others[app] = waiting
    return backlog


def is_unswept(app: App) -> bool:
    """Whether some process has used an outbox, and workers have run for a while without sweeping one."""
    if not _told_names(app):
        return False
    run = app.store.run
    started = min((worker.info["started"] for worker in run(fleet.roster())), default=None)
    return started is not None and bool(max(started, run(names.last_sweep())) < run(queries.now()) - _LONG)
