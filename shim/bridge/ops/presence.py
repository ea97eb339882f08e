"""Who and what is on each side, as far as the core's Redis knows."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from shim.bridge.ops import routes
from shim.core.interface.queue import Selection, Steps, Store, fleet, queries, selection, tables, transfer
from shim.interop.bindings import is_broadcast
from shim.interop.protocols import CeleryApp

CELERY_TOTALS = "celery-totals"
"""A table of `name<TAB>ending` and `name<TAB>run<TAB>bucket` -> a count of Celery's workers' attempts."""
RENEW_EVERY = 5.0

_CELERY_WORKERS = "celery-workers"
_LEASE = 4 * RENEW_EVERY
_REMEMBERED = 86400.0


class Server(NamedTuple):
    """A worker of either side."""

    name: str
    queues: Sequence[str]
    """Those of a shim worker may have patterns and exclusions."""
    tasks: Sequence[str]
    mode: str
    """It is celery, bridged or standalone."""

    @property
    def served(self) -> Selection:
        return Selection(map(selection.exact, self.queues) if self.mode == "celery" else self.queues)

    def serves(self, task: str, queue: str | None) -> bool:
        return task in self.tasks and (queue is None or queue in self.served)


def shim_workers() -> Steps[list[Server]]:
    members = yield from fleet.roster()
    return [
        Server(member.name, member.queues, member.info["tasks"], member.info.get("mode", "standalone"))
        for member in members
    ]


def celery_workers(*, dead_too: bool = False) -> Steps[list[Server]]:
    """Celery's workers that run with the bridge. No other can be seen from here."""
    entries = {name: json.loads(entry) for name, entry in (yield from tables.read(_CELERY_WORKERS)).items()}
    now = yield from queries.now()
    yield from tables.delete(
        _CELERY_WORKERS, *(name for name in entries if entries[name][0] < now - _REMEMBERED)
    )
    return [
        Server(name, queues, tasks, "celery")
        for name, (until, queues, tasks) in sorted(entries.items())
        if dead_too or until > now
    ]


def renew(worker: Server, *, leaving: bool = False) -> Steps[None]:
    until = (yield from queries.now()) + (0 if leaving else _LEASE)
    yield from tables.write(_CELERY_WORKERS, {worker.name: json.dumps([until, worker.queues, worker.tasks])})


def jobs(store: Store, *, payloads: bool = False) -> Iterator[transfer.Scanned]:
    cursor: bytes | None = b"0"
    seen: set[bytes] = set()
    while cursor:
        cursor, page = store.run(transfer.scan_jobs(cursor, payloads=payloads))
        yield from (found for found in page if found.delivery.key not in seen)
        seen.update(found.delivery.key for found in page)


def usual_queue(app: CeleryApp, name: str) -> str | None:
    """Where a call with no options goes, or None if only its arguments or the broker can tell."""
    task = app.tasks.get(name)
    if native := app.native.tasks.get(name):
        return str(native.settings.queue)
    options = {key: value for key, value in (task._get_exec_options() if task else {}).items() if value}
    with suppress(Exception):  # A router of the application's own may want arguments.
        return str(app.amqp.router.route(options, name, (), {}, task)["queue"].name)
    return None


def celery_queues(app: CeleryApp) -> list[str]:
    """Each queue that the app names, or that a worker of either side has served."""
    run = app.native.store.run
    workers = [*run(celery_workers(dead_too=True)), *run(shim_workers())]
    table = run(routes.read())
    routed = {usual_queue(app, name) for name in {*app.tasks, *table.tasks}}
    served = {queue for worker in workers for queue in worker.served.names}
    names = {app.conf.task_default_queue, *app.amqp.queues, *routed, *served, *table.queues}
    return sorted(name for name in names if name and not is_broadcast(name))
