"""The built-in commands that change something. The first line of each docstring is its help.

The replies and log lines are Celery's, because programs match on them.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from shim.core.interface.queue import check_text
from shim.interop import revoke as revokes
from shim.interop.as_native import celery_task
from shim.interop.worker.remote import CommandState, nok, ok

logger = logging.getLogger("celery.worker.control")


def revoke(
    state: CommandState,
    task_id: str | Sequence[str] | None,
    terminate: bool = False,
    signal: str | int | None = None,
    live: Sequence[str] | None = None,
    **_: object,
) -> dict[str, object]:
    """Keep jobs from running."""
    ids = {task_id} if isinstance(task_id, str) else set(task_id or ())
    # A caller of `app.control` has written the revoke itself, and an application's command has not.
    if live is None:
        live = revokes.revoke(state.app, list(ids), terminate, signal)
    logger.info("Tasks flagged as revoked: %s", ", ".join(ids))
    if not terminate:
        return ok(f"tasks {ids} flagged as revoked")
    return ok(f"terminate: {', '.join(live) or 'tasks unknown'}")


def terminate(
    state: CommandState,
    signal: str | int | None,
    task_id: str | Sequence[str],
    live: Sequence[str] | None = None,
    **_: object,
) -> dict[str, object]:
    """Revoke jobs, and signal those that are running."""
    return revoke(state, task_id, True, signal, live)


def revoke_by_stamped_headers(
    state: CommandState,
    headers: Mapping[str, object],
    terminate: bool = False,
    signal: str | int | None = None,
    live: Sequence[str] | None = None,
    **_: object,
) -> dict[str, object]:
    """Revoke the jobs that have a stamp."""
    if live is None:
        live = revokes.by_stamps(state.app, headers, terminate, signal)
    if not terminate:
        return ok(f"headers {headers} flagged as revoked, but not terminated")
    return ok(f"headers {headers} {'revoked' if live else 'were not terminated'}")


def rate_limit(
    state: CommandState, task_name: str, rate_limit: str | float | None, **_: object
) -> dict[str, object]:
    """Set a task's rate limit, such as 10/m. 0 lifts it."""
    try:
        limit = str(rate_limit) if "/" in str(rate_limit) else float(rate_limit or 0)
        is_limited = state.worker.runner.per_second(limit)
    except ValueError as error:
        return nok(f"Invalid rate limit string: {error!r}")
    if celery_task(state.app, task_name) is None:
        return nok("unknown task")
    state.worker.override_task(task_name, rate_limit=limit or 0)
    return ok("new rate limit set successfully" if is_limited else "rate limit disabled successfully")


def time_limit(
    state: CommandState, task_name: str, hard: float | None = None, soft: float | None = None, **_: object
) -> dict[str, object]:
    """Set a task's time limits, in seconds."""
    if celery_task(state.app, task_name) is None:
        return nok("unknown task")
    state.worker.override_task(
        task_name, time_limit=hard and float(hard), soft_time_limit=soft and float(soft)
    )
    return ok("time limits set successfully")


def enable_events(state: CommandState) -> dict[str, object]:
    """Start sending task events."""
    return _set_events(state, True)


def disable_events(state: CommandState) -> dict[str, object]:
    """Stop sending task events."""
    return _set_events(state, False)


def _set_events(state: CommandState, on: bool) -> dict[str, object]:
    overrides = state.worker.overrides
    already = "already " if overrides.current.task_events == on else ""
    overrides.publish(replace(overrides.current, task_events=on))
    return ok(f"task events {already}{'enabled' if on else 'disabled'}")


def heartbeat(state: CommandState) -> None:
    """Send a heartbeat event now."""
    state.consumer.heart.send("worker-heartbeat")


def pool_grow(state: CommandState, n: int = 1, **_: object) -> dict[str, object]:
    """Add slots to the pool."""
    if state.worker.autoscaler:
        return nok("The pool autoscales. Change its limits with the autoscale command.")
    state.worker.pool.grow(int(n))
    return ok("pool will grow")


def pool_shrink(state: CommandState, n: int = 1, **_: object) -> dict[str, object]:
    """Take slots from the pool."""
    if state.worker.autoscaler:
        return nok("The pool autoscales. Change its limits with the autoscale command.")
    state.worker.pool.shrink(int(n))
    return ok("pool will shrink")


def pool_restart(
    state: CommandState, modules: Sequence[str] | None = None, reload: bool = False, **_: object
) -> dict[str, object]:
    """Replace each child once its job has finished."""
    if not state.worker.pool_restarts:
        raise ValueError("Pool restarts not enabled")
    state.worker.reload(modules, reload)
    return ok("reload started")


def autoscale(state: CommandState, max: int | None = None, min: int | None = None) -> dict[str, object]:
    """Change the limits of a pool that autoscales."""
    if not state.worker.autoscaler:
        raise ValueError("Autoscale not enabled")
    return ok("autoscale now max={} min={}".format(*state.worker.autoscaler.update(max, min)))


def shutdown(state: CommandState, msg: str = "Got shutdown from remote", **_: object) -> dict[str, object]:
    """Start a warm shutdown."""
    logger.warning(msg)
    state.worker.shut_down(exitcode=0)
    return ok("shutting down")


def add_consumer(state: CommandState, queue: str, *binding: str | None, **options: Any) -> dict[str, object]:
    """Start serving a queue."""
    state.consumer.add_task_queue(check_text(queue, "A queue name"), *binding, **options)
    return ok(f"add consumer {queue}")


def cancel_consumer(state: CommandState, queue: str, **_: object) -> dict[str, object]:
    """Stop serving a queue."""
    state.consumer.cancel_task_queue(queue)
    return ok(f"no longer consuming from {queue}")


CONTROL_COMMANDS = (
    add_consumer,
    autoscale,
    cancel_consumer,
    disable_events,
    enable_events,
    heartbeat,
    pool_grow,
    pool_restart,
    pool_shrink,
    rate_limit,
    revoke,
    revoke_by_stamped_headers,
    shutdown,
    terminate,
    time_limit,
)
