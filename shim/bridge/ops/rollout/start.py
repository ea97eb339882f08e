"""Starting, resuming and stopping a rollout."""

import dataclasses
import os
import time
from collections.abc import Mapping
from typing import Any

from shim.bridge.ops import presence, routes, set_route
from shim.bridge.ops.rollout import state
from shim.bridge.ops.rollout.judge import Seen, begin_step
from shim.bridge.ops.rollout.observe import observe
from shim.bridge.ops.rollout.state import Plan, Rollout, TaskRollout
from shim.core.errors import ConfigError
from shim.core.interface.queue import check_text, queries, tables
from shim.interop import durability
from shim.interop.protocols import CeleryApp

COMMAND_LEASE = 5.0
"""A command that has not judged its rollout for so long is taken to be gone."""
_ENDED_KEPT = 7 * 86400.0


def start(
    app: CeleryApp, pattern: str, options: Mapping[str, Any], command: str = ""
) -> tuple[Rollout, bool]:
    """Return the rollout, and whether it was resumed. `options` are the fields of `Plan` that were given.

    Without the id of a command that will drive it, the workers do.
    """
    pattern, run = check_text(pattern.strip(), "A pattern"), app.native.store.run
    plan, first_driven_at = Plan(**options), None
    while True:
        table, stored = run(routes.read()), run(state.read(pattern))
        now, changes = run(queries.now()), dict[str, str | None]()
        rollout = state.decode(stored) if stored else None
        is_resumed = bool(rollout and (_is_live(rollout, table) or (command and rollout.has_unseen_rollback)))
        if rollout and is_resumed:
            if rollout.command and rollout.is_running and now - rollout.driven_at < COMMAND_LEASE:
                # Only waiting tells a command that lives from one that was killed a moment ago.
                if first_driven_at not in (None, rollout.driven_at):
                    raise ConfigError(f"Another command is already running the rollout of {pattern!r}.")
                first_driven_at = rollout.driven_at
                time.sleep(0.2)
                continue
            rollout.plan = dataclasses.replace(rollout.plan, **options)
            changes = _join_new_steps(app, rollout)
        else:
            rollout = _new(app, pattern, plan, table, now)
            for name in rollout.named("moving"):
                changes |= routes.by_rollout(name, rollout.tasks[name].percent, rollout.id)
        rollout.command, rollout.driven_at, rollout.has_unseen_rollback = command, now, False
        if run(state.commit(rollout, stored, table, changes)):
            return rollout, is_resumed


def _is_live(rollout: Rollout, table: routes.Routes) -> bool:
    return rollout.is_running and not overruled(rollout, table)


def overruled(rollout: Rollout, table: routes.Routes) -> list[str]:
    """Its moving tasks that an operator has routed since."""
    return [
        name
        for name in rollout.named("moving")
        if (table.rollouts.get(name), table.patterns.get(name)) != (rollout.id, rollout.tasks[name].percent)
    ]


def _new(app: CeleryApp, pattern: str, plan: Plan, table: routes.Routes, now: float) -> Rollout:
    run = app.native.store.run
    matched = set_route.matching(app, pattern, table)
    names = [name for name in matched if not routes.is_built_in(name)] or matched
    for other in run(state.read_all()):
        if not other.is_running and other.judged_at < now - _ENDED_KEPT:
            run(tables.delete(state.TABLE, other.pattern))
        elif _is_live(other, table) and (shared := sorted(set(names) & set(other.named("moving")))):
            raise ConfigError(
                f"{set_route.some(shared)} is already in the rollout of {other.pattern!r}. Let that end, "
                "or end it with `shim route` or on the dashboard."
            )
    tasks = {
        name: _first_step(table.share_in(name, presence.usual_queue(app, name)), seen, plan)
        for name, seen in observe(app, names).items()
    }
    if all(task.state == "unserved" for task in tasks.values()):
        set_route.check_served(app, pattern, names, run(presence.shim_workers()))
        raise ConfigError(f"No bridged shim worker serves {pattern!r}. Start one with SHIM_BRIDGE=1.")
    rollout = Rollout(pattern, os.urandom(8).hex(), plan, tasks, judged_at=now)
    if rollout.is_running:
        durability.require(app)
    return rollout


def _first_step(share: routes.Share, seen: Seen, plan: Plan) -> TaskRollout:
    task = TaskRollout(share.percent, seen.now, celery_at_start=seen.celery)
    # A swap alone has proved nothing, so its task takes the steps for as long as Celery can run the rest.
    percent = 0 if share.reason == "swapped" and seen.has_celery_worker else share.percent
    if share.reason == "unserved" or not seen.has_shim_worker:
        task.state, task.reason = "unserved", "no live shim worker serves it"
    elif percent == 100:
        task.state, task.reason = "done", "it was on shim already"
    else:
        begin_step(task, _step_for(percent, plan), seen)
    return task


def _step_for(percent: int, plan: Plan) -> int:
    first = next(step for step in plan.steps if step >= percent)
    # At 100% nothing more is learnt of Celery, so a task reaches that only by being judged.
    return percent if first == 100 else first


def _join_new_steps(app: CeleryApp, rollout: Rollout) -> dict[str, str | None]:
    """A rollout that is resumed with other steps places its tasks as a new one would."""
    changes: dict[str, str | None] = {}
    for name, seen in observe(app, rollout.named("moving")).items():
        task = rollout.tasks[name]
        if (percent := _step_for(task.percent, rollout.plan)) != task.percent:
            begin_step(task, percent, seen)
            changes |= routes.by_rollout(name, percent, rollout.id)
    return changes


def stop(app: CeleryApp, pattern: str) -> Rollout:
    """End it, and leave each task at its share."""
    run = app.native.store.run
    while True:
        table, stored = run(routes.read()), run(state.read(pattern))
        if not stored or not (rollout := state.decode(stored)).named("moving"):
            raise ConfigError(f"No rollout of {pattern!r} is running.")
        for name in rollout.named("moving"):
            rollout.tasks[name].state, rollout.tasks[name].reason = "stopped", "an operator stopped it"
        if run(state.commit(rollout, stored, table, {})):
            return rollout
