"""What to do next, from the installed versions to uninstalling Celery."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from shim.bridge import supported
from shim.bridge.ops import routes
from shim.bridge.ops.presence import Server
from shim.bridge.ops.rollout.drive import is_paused
from shim.bridge.ops.rollout.state import Rollout
from shim.bridge.ops.set_route import some
from shim.core.errors import ConfigError
from shim.interop.bindings import is_broadcast
from shim.launch import ALIAS_PATH


@dataclass
class Position:
    """Where a move stands."""

    table: routes.Routes
    shares: Mapping[str, int]
    unserved: Sequence[str]
    """The tasks that no live shim worker serves."""
    shim: Sequence[Server]
    celery: Sequence[Server]
    rollouts: Sequence[Rollout]
    now: float
    celery_version: str | None
    is_bridged: bool
    """This and the version are those of the process that asks."""
    is_on_redis: bool
    left_on_celery: int | None = 0
    """It is None if Celery's broker could not be read."""
    chord_members: int = 0
    refusal: str | None = None
    """Why no more calls may move to this Redis."""


def installed_celery() -> str | None:
    """The version of real Celery. The alias poses as a distribution of the same name."""
    found = metadata.distributions(name="celery")
    return next((each.version for each in found if Path(str(each.locate_file(""))) != ALIAS_PATH), None)


def before_the_bridge(version: str | None) -> str:
    if version is None:
        return "Celery is not installed here, and no worker is running. Start one with `shim -A APP worker`."
    try:
        supported.require_version(version)
    except ConfigError as error:
        return str(error)
    return (
        f"Celery {version} is installed, and the bridge runs on it. Check your code with `shim scan .` and "
        "`shim parity -- pytest`. Then swap the module that creates the app, and restart Celery's workers "
        "with SHIM_BRIDGE=1."
    )


def next_steps(at: Position) -> list[str]:
    """The last one is the next step."""
    if any(worker.mode == "bridged" for worker in at.shim):
        return _while_moving(at) or [_WATCHERS, *_once_all_moved(at)]
    if not at.shim:
        return _without_workers(at)
    return [*_no_worker_for(at.unserved), *_without_the_bridge(at)]


_WATCHERS = (
    "Autoscalers and alarms that read Celery's queues do not see shim's jobs. Point them at "
    "`shim_queue_jobs` in the dashboard's metrics. `shim scan` finds them in your files."
)


def _no_worker_for(names: Sequence[str]) -> list[str]:
    if own := [name for name in names if not routes.is_built_in(name)]:
        return [f"No live shim worker serves {some(own)}. Start one that has the task and its queue."]
    return []


def _without_workers(at: Position) -> list[str]:
    if any(at.shares.values()):
        return ["No shim worker is running. Start one with `shim -A APP worker`."]
    if not at.celery:
        if at.is_bridged:
            return [
                f"Celery {at.celery_version} is installed, and the bridge runs on it, but no Celery worker "
                "has the bridge. Check your code with `shim parity -- pytest`, and restart them with "
                "SHIM_BRIDGE=1."
            ]
        return [before_the_bridge(at.celery_version)]
    hold = "" if "*" in at.table.patterns else "Hold swapped tasks with `shim route '*' celery`. Then start"
    return [
        *filter(None, [at.refusal]),
        f"{hold or 'Start'} shim's workers as you start Celery's: `shim -A APP worker`, with SHIM_BRIDGE=1.",
    ]


def _while_moving(at: Position) -> list[str]:
    behind = {name for name, percent in at.shares.items() if percent < 100}
    behind |= {name for name in at.table.tasks if at.table.share(name).percent < 100}
    if not behind:
        return []
    own = sorted(name for name in behind if not routes.is_built_in(name))
    which = f"{len(own)} tasks, such as {own[0]}" if own[1:] else own[0] if own else "its built-in tasks"
    steps = [_WATCHERS, f"Keep Celery's workers for {which}."]
    if not at.celery:
        steps[-1] += " None with the bridge is running."
    if running := [rollout for rollout in at.rollouts if rollout.is_running]:
        return steps + [_about(rollout, at.now) for rollout in running]
    if at.refusal:
        return [*steps, at.refusal]

    failed = {name for rollout in at.rollouts for name in rollout.named("rolled back") if name in behind}
    failed = {name for name in failed if at.table.patterns.get(name) == 0}
    unserved = [name for name in own if name in at.unserved]
    steps += _no_worker_for(unserved)
    if failed:
        first = shlex.quote(min(failed))
        steps.append(
            f"A rollout moved {some(sorted(failed))} back. Fix the cause, then run `shim rollout {first}`."
        )
    rare = {
        name
        for rollout in at.rollouts
        for name in rollout.named("too rare")
        if name in behind and at.table.rollouts.get(name) == rollout.id  # Nobody has routed it since.
    }
    if rare:
        first = shlex.quote(min(rare))
        steps.append(
            f"Too rare to judge: {some(sorted(rare))}. Test each, then run `shim route {first} shim`."
        )
    if ready := [name for name in own if name not in {*failed, *unserved, *rare}]:
        is_all = len(ready) > 1 and not failed  # A pattern would try a failed task again.
        pattern, which = ("'*'", "them") if is_all else (shlex.quote(ready[0]), "that task")
        steps.append(f"`shim rollout {pattern}` moves {which} step by step.")
    if not (unserved or failed):
        steps[-1] += f" {_all_at_once(at.table, behind)}"
    return steps


def _about(rollout: Rollout, now: float) -> str:
    pattern = shlex.quote(rollout.pattern)
    if is_paused(rollout, now):
        return f"The rollout of {pattern} has lost its command. `shim rollout {pattern}` resumes it."
    return f"The rollout of {pattern} is running. Let it end."


def _all_at_once(table: routes.Routes, behind: set[str]) -> str:
    after = table.changed(table.routing("*", 100))
    in_the_way = sorted({after.share(name).reason for name in behind if after.share(name).percent < 100})
    if not (in_the_way := [pattern for pattern in in_the_way if pattern in after.patterns]):
        return "`shim route '*' shim` moves all."
    listed = some([shlex.quote(pattern) for pattern in in_the_way])
    return f"To move the rest at once, send {listed} and '*' to shim with `shim route PATTERN shim`."


def _once_all_moved(at: Position) -> list[str]:
    steps = _leftovers(at)
    if unserved := [name for name in at.unserved if not routes.is_built_in(name)]:
        return [*steps, f"Start a shim worker for {some(unserved)}."]
    if running := [rollout for rollout in at.rollouts if rollout.is_running]:
        return ["Keep Celery's workers, in case of a rollback.", *(_about(each, at.now) for each in running)]
    if at.celery:
        steps.append("Every task goes to shim, so Celery's workers may stop. Then run `shim drain --follow`.")
    covered = [worker.served for worker in at.shim if worker.mode == "standalone"]
    bridged = [worker.served for worker in at.shim if worker.mode == "bridged"]
    served = {queue for each in bridged for queue in (*each.names, *each.patterns)}
    uncovered = {name for name in served if not (is_broadcast(name) or any(name in each for each in covered))}
    if uncovered and at.celery:
        return steps
    if uncovered:
        return [
            *steps,
            f"Keep a bridged worker: no standalone one serves {', '.join(sorted(uncovered))}. Swap the last "
            "modules, check them with `shim parity -- pytest`, and start workers without SHIM_BRIDGE.",
        ]
    if at.chord_members:
        return [
            *steps,
            f"Keep a bridged worker: {at.chord_members} jobs are in chords that began with the bridge.",
        ]
    return [*steps, "The last bridged worker may go, once beat and all senders run without SHIM_BRIDGE."]


def _leftovers(at: Position) -> list[str]:
    if at.left_on_celery and not at.celery:
        return [f"Messages left in Celery's queues: {at.left_on_celery:,}. `shim drain` moves them."]
    return []


def _without_the_bridge(at: Position) -> list[str]:
    if at.celery:
        names = some([worker.name for worker in at.celery])
        return [_WATCHERS, f"shim's workers are all standalone. Stop {names}, and then run `shim drain`."]
    if at.left_on_celery is None:
        return ["If Celery's broker is gone for good, point broker_url at shim's Redis."]
    if steps := _leftovers(at):
        return steps
    if at.is_bridged:
        steps.append("Unset SHIM_BRIDGE, here and wherever else it is set.")
    if not at.is_on_redis:
        steps.append(
            "Once nothing sends to Celery's broker, stop `shim drain` and point broker_url at Redis."
        )
    if at.celery_version:
        steps.append("Once no process runs on Celery, uninstall it: `pip uninstall celery`.")
    return [_WATCHERS, *steps] if steps else ["The move is done: shim runs without Celery."]
