"""Where each task goes, who serves it, and how it fares on each side."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from kombu.exceptions import DecodeError

from shim.bridge.ops import broker, presence, routes
from shim.bridge.ops.next_steps import Position, installed_celery, next_steps
from shim.bridge.ops.rollout import state
from shim.compat._mode import select
from shim.core.errors import ShimError
from shim.core.interface.queue import Delivery, history, queries, tables, transfer
from shim.interop import durability, messages
from shim.interop.backlog.redis_lists import CeleryLists
from shim.interop.protocols import CeleryApp

LOOKED_AT = 20_000
"""How many of a side's waiting jobs are counted by task. The counts by queue are always whole."""


@dataclass
class Side:
    workers: list[str]
    waiting: int | None
    """It is None where the broker does not tell the messages of a queue apart, as RabbitMQ does not."""
    succeeded: int
    failed: int


@dataclass
class TaskRow:
    name: str
    percent: int
    reason: str
    shim: Side
    celery: Side


@dataclass
class QueueRow:
    name: str
    shim: int
    celery: int | None


@dataclass
class Overview:
    started: bool
    routes: dict[str, int]
    tasks: list[TaskRow] = field(default_factory=list)
    queues: list[QueueRow] = field(default_factory=list)
    rollouts: list[state.Rollout] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


@dataclass
class _Count:
    """One side's workers and numbers."""

    workers: list[presence.Server]
    totals: dict[str, str]
    by_task: Counter[str] | None = None
    by_queue: Counter[str] | None = None

    def side(self, name: str, queue: str | None) -> Side:
        return Side(
            [worker.name for worker in self.workers if worker.serves(name, queue)],
            None if self.by_task is None else self.by_task[name],
            int(self.totals.get(f"{name}\tsucceeded", 0)),
            int(self.totals.get(f"{name}\tfailed", 0)),
        )


def overview(app: CeleryApp, most: int = LOOKED_AT) -> Overview:
    run = app.native.store.run
    table, queues = run(routes.read()), presence.celery_queues(app)
    view = Overview(table.started, table.patterns)
    [totals] = run(history.counts(history.TOTALS))
    shim = _Count(run(presence.shim_workers()), {key: str(count) for key, count in totals.items()})
    celery = _Count(run(presence.celery_workers()), run(tables.read(presence.CELERY_TOTALS)))
    chords = _count_shim(app, shim, most)
    try:
        _count_celery(app, queues, celery, most)
    except ShimError as error:
        view.advice.append(str(error))

    # Only bridged workers offer their tasks to the route table, and only bridged senders read it.
    is_standalone = not (select.is_bridged() or celery.workers)
    served = (name for worker in (*shim.workers, *celery.workers) for name in worker.tasks)
    for name in sorted({*app.tasks, *table.tasks, *served, *(shim.by_task or ()), *(celery.by_task or ())}):
        queue = presence.usual_queue(app, name)
        share = table.share_in(name, queue)
        row = TaskRow(name, share.percent, share.reason, shim.side(name, queue), celery.side(name, queue))
        if is_standalone and row.reason == "unserved" and row.shim.workers:
            row.percent, row.reason = 100, "standalone"
        is_used = any(side.waiting or side.succeeded or side.failed for side in (row.shim, row.celery))
        if is_used or not routes.is_built_in(name):
            view.tasks.append(row)
    on_shim, on_celery = shim.by_queue or Counter(), celery.by_queue
    view.queues = [
        QueueRow(name, on_shim[name], None if on_celery is None else on_celery[name])
        for name in sorted({*queues, *on_shim})
    ]
    view.advice += _warnings(view, len(run(transfer.exports())), most)
    if chords["standalone"] and shim.workers and all(worker.mode == "bridged" for worker in shim.workers):
        view.advice.append(
            f"{chords['standalone']} jobs are in chords that only a standalone worker finishes."
        )
    view.rollouts, now = run(state.read_all()), run(queries.now())
    is_moving = any(row.percent < 100 for row in view.tasks)
    position = Position(
        table,
        shares={row.name: row.percent for row in view.tasks},
        unserved=[row.name for row in view.tasks if not row.shim.workers],
        shim=shim.workers,
        celery=celery.workers,
        rollouts=view.rollouts,
        now=now,
        celery_version=installed_celery(),
        is_bridged=select.is_bridged(),
        is_on_redis=broker.is_redis(app),
        left_on_celery=None if celery.by_queue is None else celery.by_queue.total(),
        chord_members=chords["celery"],
        refusal=durability.refusal(app) if is_moving else None,
    )
    view.advice += next_steps(position)
    return view


def _count_shim(app: CeleryApp, count: _Count, most: int) -> Counter[str]:
    """Return how many of the jobs are in chords that `celery`'s classes began, and that `standalone` did."""
    store = app.native.store
    sizes = store.run(queries.sizes(quick=True)).items()
    count.by_queue = Counter(
        {name: size.ready + size.scheduled + size.blocked + size.throttled for name, size in sizes}
    )
    count.by_task, chords = Counter(), Counter[str]()
    for delivery, running, _ in islice(presence.jobs(store, payloads=True), most):
        count.by_task[delivery.name] += not running
        chords["celery"] += _is_in_celery_chord(delivery)
        chords["standalone"] += delivery.kind == "chord" or bool(
            delivery.kind == messages.KIND and delivery.member_of
        )
    return chords


def _is_in_celery_chord(delivery: Delivery) -> bool:
    if delivery.kind != messages.KIND or delivery.member_of:
        return False
    with suppress(DecodeError):
        message = messages.unpack(delivery.payload, delivery.id, delivery.name, delivery.queue)
        if message.content_type == "application/json" and not message.headers.get("compression"):
            return bool(message.headers["group"] and message.decode({"application/json"})[2].get("chord"))
        return bool(message.headers["group"])  # No other body is safe to read here.
    return False


def _count_celery(app: CeleryApp, queues: list[str], count: _Count, most: int) -> None:
    if not broker.is_redis(app):
        with broker.connect(app) as connection:
            count.by_queue = Counter({queue: broker.size(connection, queue) or 0 for queue in queues})
        return
    lists = CeleryLists(app)
    by_queue, by_task = Counter({queue: lists.size(queue) for queue in queues}), Counter[str]()
    for _, queue, message in islice(lists.held(), most):
        if queue in queues:
            by_queue[queue] += 1
            by_task[_name_in(message)] += 1
    for stored in islice((stored for queue in queues for stored in lists.peek(queue, most)), most):
        with suppress(ValueError, RecursionError):
            by_task[_name_in(json.loads(stored))] += 1
    del by_task[""]
    count.by_queue, count.by_task = by_queue, by_task


def _name_in(message: object) -> str:
    match message:
        case {"headers": {"task": str(name)}}:
            return name
    return ""


def _warnings(view: Overview, exports: int, most: int) -> list[str]:
    found = []
    if unserved := [
        row.name for row in view.tasks if (row.percent or row.shim.waiting) and not row.shim.workers
    ]:
        found.append(
            f"No live shim worker serves {len(unserved)} tasks that go there, such as {unserved[0]}."
        )
    if exports:
        found.append(
            f"{exports} jobs are on their way back to Celery. If that rollback was cut short, run it again."
        )
    if max(sum(row.shim for row in view.queues), sum(row.celery or 0 for row in view.queues)) > most:
        found.append(f"The counts by task cover {most:,} waiting jobs a side. Those by queue are whole.")
    return found
