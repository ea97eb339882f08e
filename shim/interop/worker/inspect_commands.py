"""The built-in commands that only read. The first line of each docstring is its help."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from kombu.utils import json

from shim.core.interface.queue import masking, queries
from shim.interop.hidden import hidden_values
from shim.interop.messages import KIND
from shim.interop.worker.remote import CommandState, ok

if TYPE_CHECKING:
    from shim.interop.protocols import CeleryTask
    from shim.interop.worker.protocols import InspectedRequest

_TASK_ITEMS = ("exchange", "routing_key", "rate_limit")


def ping(state: CommandState, **_: object) -> dict[str, object]:
    """See which workers answer."""
    return ok("pong")


def stats(state: CommandState, **_: object) -> dict[str, object]:
    """Show the pool, job counts and resource use."""
    return state.worker.stats()


def clock(state: CommandState, **_: object) -> dict[str, int]:
    """Show the logical clock of the worker's events."""
    return {"clock": state.consumer.event_dispatcher.clock.forward()}


def report(state: CommandState) -> dict[str, object]:
    """Show versions and settings, for a bug report."""
    return ok(state.app.bugreport())


def conf(state: CommandState, with_defaults: bool = False, **_: object) -> object:
    """Show the settings, with secrets hidden."""
    table = state.app.conf.table(with_defaults=with_defaults)
    return state.worker.library.jsonify(table, unknown_type_filter=repr)


def active(state: CommandState, safe: bool | None = False, **_: object) -> list[dict[str, object]]:
    """List the jobs that are running."""
    return [describe(request, bool(safe)) for request in state.worker.running_requests()]


def describe(request: InspectedRequest, safe: bool = False) -> dict[str, object]:
    """Arguments that were hidden are only described, as are those of a type that JSON lacks."""
    described = request.info(safe=True)
    shown = {"argsrepr": described["args"], "kwargsrepr": described["kwargs"]}
    with suppress(TypeError, ValueError):
        whole = request.info(safe=False)
        if not safe and hidden_values(request.app, shown, whole["args"], whole["kwargs"]) is None:
            described = json.loads(json.dumps(whole))
    return dict(masking.mask_within(described))


def reserved(state: CommandState, **_: object) -> list[object]:
    """List jobs that are claimed and not running. There never are any."""
    return []


def scheduled(state: CommandState, **_: object) -> list[object]:
    """List the jobs that wait for their time."""
    return []  # They are in Redis, and may be millions, so the caller reads them.


def revoked(state: CommandState, **_: object) -> list[str]:
    """List the ids that are revoked."""
    return state.app.native.store.run(queries.revoked())


def registered(
    state: CommandState, taskinfoitems: Sequence[str] | None = None, builtins: bool = False, **_: object
) -> list[str]:
    """List the tasks that the worker knows."""
    items = [item for item in taskinfoitems or _TASK_ITEMS if not item.startswith("_")]

    def line(name: str, task: CeleryTask) -> str:
        values = ((item, getattr(task, item, None)) for item in items)
        details = " ".join(f"{item}={value}" for item, value in values if value is not None)
        return f"{name} [{details}]" if details else name

    tasks = sorted(state.app.tasks.items())
    return [line(name, task) for name, task in tasks if builtins or not name.startswith("celery.")]


def active_queues(state: CommandState) -> list[dict[str, object]]:
    """List the queues that the worker serves."""
    return [queue.as_dict(recurse=True) for queue in state.consumer.task_consumer.queues]


def query_task(state: CommandState, ids: str | Sequence[str], **_: object) -> dict[str, list[object]]:
    """Show jobs that the worker is running, or that are scheduled in its queues."""
    wanted, worker = [ids] if isinstance(ids, str) else ids, state.worker
    found: dict[str, list[object]] = {}
    for task_id in wanted:
        for status, delivery in state.app.native.store.run(queries.deliveries(task_id)):
            if status == "scheduled" and delivery.kind == KIND and worker.serves(delivery.queue):
                request = cast("InspectedRequest", worker.runner.read(delivery).request)
                found[task_id] = ["scheduled", describe(request)]
    for request in worker.running_requests():
        if request.id in wanted:
            found[request.id] = ["active", describe(request)]
    return found


INSPECT_COMMANDS = (
    active,
    active_queues,
    clock,
    conf,
    ping,
    query_task,
    registered,
    report,
    reserved,
    revoked,
    scheduled,
    stats,
)
