"""One turn of a rollout: read, judge, and store the outcome. Any process may take one at any time."""

import copy
import math
from collections import defaultdict
from typing import NamedTuple

from shim.bridge.ops import presence, rollback, routes, set_route
from shim.bridge.ops.rollout import state
from shim.bridge.ops.rollout.judge import RISES, Seen, Verdict, begin_step, judge
from shim.bridge.ops.rollout.observe import observe
from shim.bridge.ops.rollout.start import COMMAND_LEASE, overruled
from shim.bridge.ops.rollout.state import Backlog, Rollout, TaskRollout
from shim.core.errors import ShimError
from shim.core.interface.queue import queries
from shim.interop.protocols import CeleryApp

_GAP = 15.0


class Event(NamedTuple):
    name: str
    action: str
    task: TaskRollout
    """The task as it was judged."""

    def __str__(self) -> str:
        return f"{self.name} {self.action}: {self.task.reason}. {self.task.figures}"


class Turn(NamedTuple):
    rollout: Rollout | None
    """It is None if Redis no longer has it."""
    events: list[Event]


def take_turn(app: CeleryApp, pattern: str, command: str = "") -> Turn:
    """A worker gives no command. Where a rollout's command has gone, it may roll back but not promote."""
    run = app.native.store.run
    while True:
        table, stored = run(routes.read()), run(state.read(pattern))
        if not stored:
            return Turn(None, [])
        rollout, now = state.decode(stored), run(queries.now())
        is_driver = rollout.command == command
        is_guard = not command and is_paused(rollout, now)
        if not (is_guard or (is_driver and (rollout.is_running or rollout.has_unseen_rollback))):
            return Turn(rollout, [])
        _return_jobs(app, rollout, now)
        events, changes = _decide(app, rollout, table, is_driver)
        rollout.judged_at = run(queries.now())
        if is_driver:
            rollout.driven_at, rollout.has_unseen_rollback = rollout.judged_at, False
        if run(state.commit(rollout, stored, table, changes)):
            return Turn(rollout, events)


def is_paused(rollout: Rollout, now: float) -> bool:
    return bool(rollout.command) and rollout.is_running and now - rollout.driven_at > COMMAND_LEASE


def _decide(
    app: CeleryApp, rollout: Rollout, table: routes.Routes, is_driver: bool
) -> tuple[list[Event], dict[str, str | None]]:
    events: list[Event] = []
    changes: dict[str, str | None] = {}
    moving = {name: rollout.tasks[name] for name in rollout.named("moving")}

    def tell(name: str, action: str) -> None:
        events.append(Event(name, action, copy.deepcopy(moving[name])))

    if routed := overruled(rollout, table):
        for name, task in moving.items():
            task.state, task.percent = "stopped", table.share(name).percent
            task.reason = f"an operator routed {set_route.some(routed)}"
            tell(name, f"is left at {task.percent}%")
        return events, changes

    seen = observe(app, moving) if moving else {}
    for name, task in moving.items():
        if seen[name].now - rollout.judged_at > _GAP:  # After an outage, workers need time to come back.
            task.unserved_since, task.backlog = None, Backlog()
    verdicts = {name: judge(task, seen[name], rollout.plan) for name, task in moving.items()}
    _spare_bystanders(app, moving, seen, verdicts)
    for name, (action, reason) in verdicts.items():
        task = moving[name]
        task.reason = reason
        if action in ("roll back", "shed"):
            tell(name, f"is rolled back from {task.percent}%")
            task.state, task.reason, task.percent = "rolled back", f"at {task.percent}%, {reason}", 0
            changes |= routes.by_rollout(name, 0, None)
            rollout.returning_since = seen[name].now
            rollout.has_unseen_rollback |= not is_driver
        elif action == "go on" and is_driver and task.percent == 100:
            task.state = "done"
            tell(name, "is done at 100%")
        elif action == "go on" and is_driver:
            percent = next(step for step in rollout.plan.steps if step > task.percent)
            tell(name, f"goes from {task.percent}% to {percent}%")
            begin_step(task, percent, seen[name])
            changes |= routes.by_rollout(name, percent, rollout.id)

    # A rare task is watched for as long as any other keeps the rollout going.
    if is_driver and all(moving[name].is_rare for name in rollout.named("moving")):
        for name in rollout.named("moving"):
            moving[name].state = "too rare"
            tell(name, f"is too rare to judge, and is left at {moving[name].percent}%")
    return events, changes


def _spare_bystanders(
    app: CeleryApp, tasks: dict[str, TaskRollout], seen: dict[str, Seen], verdicts: dict[str, Verdict]
) -> None:
    """One slow task backs up its whole queue. Those with most work waiting go back, and the rest hold."""
    work: dict[str | None, dict[str, float]] = defaultdict(dict)
    for name, task in tasks.items():
        if task.percent and seen[name].late_on_shim:
            each = task.shim.percentile(90) or seen[name].shim.percentile(90) or math.inf
            work[presence.usual_queue(app, name)][name] = seen[name].late_on_shim * each
    for queue in work.values():
        heavy = {name for name, amount in queue.items() if amount >= max(queue.values()) / 2}
        is_relieved = any(verdicts[name].action in ("roll back", "shed") for name in heavy)
        for name in queue.keys() - heavy:
            if is_relieved:
                tasks[name].backlog = Backlog(waiting=seen[name].late_on_shim)
            # The heavy task's count may be a sample or two behind, so it gets as long again.
            if verdicts[name].action == "shed" and tasks[name].backlog.rises < 2 * RISES:
                verdicts[name] = Verdict("hold", "another task has backed up its queue")


def _return_jobs(app: CeleryApp, rollout: Rollout, now: float) -> None:
    """It is repeated until no sender can still have the old route."""
    if rollout.returning_since is None:
        return
    try:
        returned, stuck = rollback.take_back(app, rollout.pattern)
    except ShimError as error:
        rollout.notes = [f"The waiting jobs are not back on Celery yet. {error}"]
        return
    rollout.returned += returned
    rollout.notes = set_route.rollback_notes(app, rollout.returned, stuck)
    if now > rollout.returning_since + set_route.ROUTE_SPREADS_IN:
        rollout.returning_since = None
