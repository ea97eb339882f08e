"""Changing a route, with its checks and its consequences. The app is a compat or a bridged one."""

import time
from dataclasses import dataclass, field
from difflib import get_close_matches

from shim.bridge.ops import broker, presence, rollback, routes
from shim.bridge.ops.rollout import state
from shim.core.errors import ConfigError
from shim.interop import durability
from shim.interop.protocols import CeleryApp

ROUTE_SPREADS_IN = routes.CACHE_LIFE + 0.5  # A call may have read the old route just before it went stale.


@dataclass
class Change:
    matched: list[str]
    """The tasks that the pattern names."""
    returned: int = 0
    """How many waiting and scheduled jobs went back to Celery."""
    notes: list[str] = field(default_factory=list)

    @property
    def task_count(self) -> int:
        return sum(not routes.is_built_in(name) for name in self.matched) or len(self.matched)


def apply(app: CeleryApp, pattern: str, target: str) -> Change:
    """Route the tasks that match a glob to `shim`, `celery`, or a percentage such as `10%` to shim."""
    pattern, percent = pattern.strip(), routes.percent_of(target)
    run = app.native.store.run
    before, workers = run(routes.read()), run(presence.shim_workers())
    change = Change(matching(app, pattern, before))
    new: dict[str, routes.Kind] = {
        name: "unswapped" for worker in workers for name in worker.tasks if name not in before.tasks
    }
    # A rollback is never refused: the workers that it leaves may be the very trouble.
    if percent > min(before.share(name).percent for name in change.matched) or percent == 100:
        change.notes += check_served(app, pattern, change.matched, workers)
        if before.with_offer(new).changed(before.routing(pattern, percent)).raised_since(before):
            durability.require(app)
        run(routes.offer(new, *(worker.queues for worker in workers)))
    change.notes += _rollouts_ended(app, change, before)
    run(routes.put(pattern, percent))
    after = run(routes.read())
    overruled = [name for name in change.matched if after.share(name).reason not in (pattern, "unserved")]
    if overruled:
        change.notes.append(f"Native, or under a more specific route, and so unchanged: {some(overruled)}.")
    if percent < 100:
        _roll_back(app, pattern, change, before, after)
    return change


def forget(app: CeleryApp, pattern: str) -> Change:
    """Remove an operator's route. Its tasks follow the next most specific one, or else their modules."""
    pattern, run = pattern.strip(), app.native.store.run
    before = run(routes.read())
    if pattern not in before.patterns:
        raise ConfigError(
            f"There is no route {pattern!r}. There are: {some(list(before.patterns)) or 'none'}."
        )
    if before.changed(before.routing(pattern, None)).raised_since(before):
        durability.require(app)
    change = Change([name for name in sorted(before.tasks) if routes.matches(pattern, name)])
    change.notes += _rollouts_ended(app, change, before)
    run(routes.remove(pattern))
    _roll_back(app, pattern, change, before, run(routes.read()))
    return change


def _rollouts_ended(app: CeleryApp, change: Change, before: routes.Routes) -> list[str]:
    return [
        f"That ends the rollout of {rollout.pattern!r}."
        for rollout in app.native.store.run(state.read_all())
        if any(
            before.rollouts.get(name) == rollout.id for name in {*rollout.named("moving")} & {*change.matched}
        )
    ]


def matching(app: CeleryApp, pattern: str, table: routes.Routes) -> list[str]:
    run = app.native.store.run
    workers = [*run(presence.shim_workers()), *run(presence.celery_workers())]
    known = sorted({*app.tasks, *table.tasks, *(name for worker in workers for name in worker.tasks)})
    if matched := [name for name in known if routes.matches(pattern, name)]:
        return matched
    close = get_close_matches(pattern, known, 1)
    raise ConfigError(
        f"No task's name matches {pattern!r}. "
        + (f"Did you mean {close[0]!r}? " if close else "")
        + "Quote a pattern, so that the shell leaves it alone. `shim route` lists the names."
    )


def check_served(
    app: CeleryApp, pattern: str, matched: list[str], workers: list[presence.Server]
) -> list[str]:
    queues = {name: presence.usual_queue(app, name) for name in matched}
    unserved = [name for name in matched if not any(worker.serves(name, queues[name]) for worker in workers)]
    flag = ",".join(sorted({queue for name in unserved if (queue := queues[name])}))
    start = f"Start one with `shim -A APP worker{f' -Q {flag}' if flag else ''}`"
    if unserved == matched:
        raise ConfigError(f"No live shim worker serves {pattern!r}, so the route was not changed. {start}.")
    return [f"No live shim worker serves {some(unserved)}. {start}."] if unserved else []


def _roll_back(
    app: CeleryApp, pattern: str, change: Change, before: routes.Routes, after: routes.Routes
) -> None:
    stale_at = time.monotonic() + ROUTE_SPREADS_IN
    change.returned, stuck = rollback.take_back(app, pattern)
    if any(after.share(name).percent < before.share(name).percent for name in change.matched):
        time.sleep(max(stale_at - time.monotonic(), 0))
        late, stuck = rollback.take_back(app, pattern)
        change.returned += late
    change.notes += rollback_notes(app, change.returned, stuck)


def rollback_notes(app: CeleryApp, returned: int, stuck: int) -> list[str]:
    notes = []
    if stuck:
        notes.append(
            f"Jobs that stay on shim: {stuck}. They are running, interrupted or revoked, in a chord that "
            "began there, or such as Celery's broker would refuse. "
            "Keep a shim worker until `shim route` shows none waiting."
        )
    run = app.native.store.run
    if returned and not run(presence.celery_workers()):
        notes.append("The jobs wait in Celery's queues. Start Celery's workers, if they are not running.")
    if broker.is_redis(app) and any(worker.mode == "standalone" for worker in run(presence.shim_workers())):
        notes.append(
            "Standalone workers take every message from Celery's Redis queues, whatever its route. "
            "Restart them with SHIM_BRIDGE=1, and then run this again."
        )
    return notes


def some(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
