"""What the overview's numbers would not make plain: that nothing runs, or that the work is elsewhere."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from shim.contrib.monitor.labels import counted
from shim.contrib.monitor.snapshot import Snapshot
from shim.contrib.monitor.subject import Subject
from shim.core.errors import ShimError
from shim.core.interface.queue import fleet, queries

MOST_OVERDUE = 5000
"""How many overdue jobs the overview reads, to learn their queues."""
_MOST_NAMED = 3


class Banner(NamedTuple):
    text: str
    is_bad: bool = True
    page: str = ""
    """Where to read more."""


def banners(subject: Subject, state: Snapshot) -> list[Banner]:
    return [
        *(_unread(state) if state.workers else [_no_worker(subject, state)]),
        *_paused(state),
        *_overdue(subject, state),
        *(_celery_side(subject) if subject.is_migrating() else ()),
    ]


def _named(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _no_worker(subject: Subject, state: Snapshot) -> Banner:
    dead = sorted(set(subject.native.store.run(fleet.lapsed_names()).values()))
    waiting = sum(queue.waiting for queue in state.queues)
    text = f"No {'shim ' * subject.is_migrating()}worker is running"
    text += f", with {counted(waiting, 'job')} waiting." if waiting else "."
    if dead:
        text += f" {_named(dead)} stopped answering."
    return Banner(f"{text} Start one with `shim -A APP worker`.", bool(dead or waiting))


def _unread(state: Snapshot) -> Iterator[Banner]:
    unread = [queue for queue in state.queues if queue.waiting and not queue.workers]
    if unread:
        names, jobs = [queue.name for queue in unread], counted(sum(each.waiting for each in unread), "job")
        fix = f"Start one with `shim -A APP worker -Q {names[0]}`."
        if len(names) == 1:
            yield Banner(f"The queue {names[0]} holds {jobs}, and no worker reads it. {fix}")
        else:
            yield Banner(f"The queues {_named(names)} hold {jobs}, and no worker reads them. {fix}")


def _paused(state: Snapshot) -> Iterator[Banner]:
    paused = [queue for queue in state.queues if queue.paused and queue.waiting]
    if paused:
        names, jobs = [queue.name for queue in paused], counted(sum(each.waiting for each in paused), "job")
        which = f"The queue {names[0]} is" if len(names) == 1 else f"The queues {_named(names)} are"
        yield Banner(f"{which} paused, with {jobs} waiting.")


def _overdue(subject: Subject, state: Snapshot) -> Iterator[Banner]:
    overdue, later = subject.native.store.run(queries.count_scheduled())
    uncounted = sum(queue.scheduled for queue in state.queues) - later
    if overdue > MOST_OVERDUE and uncounted > 0:
        yield Banner(
            f"{overdue:,} delayed jobs are overdue, and {uncounted:,} of them still count as scheduled here. "
            "`shim status` counts them all as ready."
        )


def _celery_side(subject: Subject) -> Iterator[Banner]:
    from shim.bridge.ops import broker, presence, routes
    from shim.interop.backlog.redis_lists import CeleryLists

    app, run = subject.celery, subject.native.store.run
    table, workers, waiting = run(routes.read()), run(presence.celery_workers()), 0
    names = [name for name in {*app.tasks, *table.tasks} if not routes.is_built_in(name)]
    routed = sum(table.share(name).percent < 100 for name in names)
    # Any other broker would need a new connection every few seconds. The Migration page reports failures.
    if broker.is_redis(app):
        with suppress(ShimError):
            waiting = sum(map(CeleryLists(app).size, presence.celery_queues(app)))
    facts = [
        f"the calls of {routed:,} of {counted(len(names), 'task')}" if routed else "",
        counted(len(workers), "live worker") if workers else "",
        counted(waiting, "waiting job") if waiting else "",
    ]
    if has := ", ".join(filter(None, facts)):
        yield Banner(f"These numbers leave out Celery's side, which has {has}.", False, "migration")
