"""Whether a task goes on, holds or goes back. It reads no clock and no server, so it can be simulated."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from shim.bridge.ops.rollout.figures import Figures
from shim.bridge.ops.rollout.state import Backlog, Plan, TaskRollout
from shim.bridge.ops.rollout.statistics import fisher, spent_at
from shim.core.interface.queue import distribution

FALSE_ROLLBACKS = 0.01
"""The most that chance may roll back of tasks that do no worse on shim, over all steps and looks."""
_FEWEST_SETBACKS = 3
_DOUBT = 0.1
_SLOWER_BY, _SLOWER_AT_LEAST, _SLOWER_SHARE = 2, 0.1, 0.2
_RETRIED_TIMES = 10
RISES = 3
"""How often a backlog must rise without a fall before it counts as growing."""
SHORTEST_STEP = 3.0  # Senders learn of a route a second late, and Celery's counts take another.


class Seen(NamedTuple):
    """A task at one moment. The figures are totals."""

    now: float
    shim: Figures
    celery: Figures
    has_shim_worker: bool = True
    has_celery_worker: bool = True
    late_on_shim: int = 0
    waiting_on_celery: int | None = None
    """It counts the task's whole queue, and is None if that was not read."""


class Verdict(NamedTuple):
    action: Literal["go on", "hold", "roll back", "shed"]
    """To shed is to roll back for a backlog, which another task of the queue may have caused."""
    reason: str


class _Sign(NamedTuple):
    """A way in which shim looks worse."""

    p: float
    setbacks: int
    reason: str


def begin_step(task: TaskRollout, percent: int, seen: Seen) -> None:
    task.percent, task.since, task.is_rare = percent, seen.now, False
    task.shim_at_step, task.celery_at_step = seen.shim, seen.celery
    task.looks, task.looked_at = 0, [0, 0]


def judge(task: TaskRollout, seen: Seen, plan: Plan) -> Verdict:
    """It also brings the task's figures up to date."""
    _count(task, seen, plan)
    for check in (_workers, _backlog):
        if task.percent and (verdict := check(task, seen, plan)):
            return verdict
    if task.percent and _take_look(task):
        level = FALSE_ROLLBACKS / len(plan.steps) / 2 * spent_at(task.looks)
        for sign in _signs(task, plan):
            if sign.p < level and sign.setbacks >= _FEWEST_SETBACKS:
                return Verdict("roll back", f"{sign.reason} (p = {sign.p:.1g})")

    lack, waited = _lack(task, plan), seen.now - task.since
    if verdict := _retries(task, waited, plan):
        return verdict
    doubt = None if lack else _doubt(task, plan)
    task.is_rare = bool(lack or doubt) and _is_out_of_time(task, waited, plan)
    if lack or doubt:
        is_deserted = task.percent < 100 and not seen.has_celery_worker
        absent = ", and no Celery worker with the bridge serves it" if is_deserted else ""
        return Verdict("hold", f"{lack or doubt}{absent}")
    if task.backlog.waiting and not task.backlog.has_fallen:
        return Verdict("hold", "its backlog on shim is not shrinking")
    if task.percent and waited < max(plan.hold, SHORTEST_STEP):
        return Verdict("hold", f"each step lasts {max(plan.hold, SHORTEST_STEP):g} s")
    return Verdict("go on", "shim does no worse" if task.percent else "Celery's figures are known")


def _count(task: TaskRollout, seen: Seen, plan: Plan) -> None:
    if not (seen.shim.has_all_of(task.shim_at_step) and seen.celery.has_all_of(task.celery_at_step)):
        begin_step(task, task.percent, seen)
    if not seen.celery.has_all_of(task.celery_at_start):
        task.celery_at_start = Figures()
    task.shim = seen.shim - task.shim_at_step
    if 0 < task.percent < 100:  # Over the same time, an outage of something else counts against both sides.
        task.celery = seen.celery - task.celery_at_step
    else:
        recent = seen.celery - task.celery_at_start
        task.celery = recent if recent.calls >= plan.min_calls else seen.celery


def _take_look(task: TaskRollout) -> bool:
    """Looks come as the calls grow, whatever their outcomes, so that few share the error rate."""
    calls, (on_shim, on_celery) = [task.shim.calls, task.celery.calls], task.looked_at
    if calls[0] < _FEWEST_SETBACKS or not calls[1] or (calls[0] < 1.2 * on_shim and calls[1] < 2 * on_celery):
        return False
    task.looks, task.looked_at = task.looks + 1, calls
    return True


def _signs(task: TaskRollout, plan: Plan) -> Iterator[_Sign]:
    if task.percent:
        yield from _failures(task)
    # The first calls in each of shim's processes pay for imports and connections.
    if task.percent and task.shim.timed >= plan.min_calls:
        yield from _run_times(task)


def _failures(task: TaskRollout) -> Iterator[_Sign]:
    shim, celery = task.shim, task.celery
    p = fisher(shim.failed, shim.calls, celery.failed, celery.calls)
    if p < 1 and (shim.failed >= _FEWEST_SETBACKS or shim.failed > shim.calls / 100):
        yield _Sign(p, shim.failed, "it fails more often on shim")


def _run_times(task: TaskRollout) -> Iterator[_Sign]:
    """For each limit: do more of shim's runs pass twice that, than Celery's pass the limit itself?"""
    shim, celery = task.shim, task.celery
    if not (shim.timed and celery.timed):
        return
    for limit in distribution.BOUNDS:
        allowed = max(_SLOWER_BY * limit, limit + _SLOWER_AT_LEAST)
        slow, slow_on_celery = shim.longer_than(allowed), celery.longer_than(limit)
        if not slow:
            return
        if slow / shim.timed - slow_on_celery / celery.timed >= _SLOWER_SHARE:
            p = fisher(slow, shim.timed, slow_on_celery, celery.timed) * len(distribution.BOUNDS)
            yield _Sign(p, slow, "it runs more slowly on shim")


def _workers(task: TaskRollout, seen: Seen, plan: Plan) -> Verdict | None:
    if seen.has_shim_worker:
        task.unserved_since = None
        return None
    if task.unserved_since is None:
        task.unserved_since = seen.now
    is_over = seen.now - task.unserved_since >= plan.patience
    return Verdict("roll back" if is_over else "hold", "no live shim worker serves it")


def _backlog(task: TaskRollout, seen: Seen, plan: Plan) -> Verdict | None:
    """It grows if it has risen three times without a fall, and by more than noise."""
    backlog, late = task.backlog, seen.late_on_shim
    backlog.waiting = late
    if not late:
        task.backlog = Backlog()
    elif seen.now - backlog.sampled_at >= plan.patience:
        if late < backlog.sampled or not backlog.sampled:
            task.backlog = Backlog(
                late, seen.now, late, late, seen.waiting_on_celery, 0, bool(backlog.sampled)
            )
        else:
            backlog.rises += late > backlog.sampled
            backlog.sampled_at, backlog.sampled, backlog.has_fallen = seen.now, late, False
    backlog = task.backlog
    if backlog.rises < RISES or late < 1.5 * backlog.first + 5:
        return None
    if (
        task.shim.calls
        and task.percent < 100
        and None not in (seen.waiting_on_celery, backlog.first_on_celery)
    ):
        on_celery = (seen.waiting_on_celery or 0) - (backlog.first_on_celery or 0)
        if on_celery / (100 - task.percent) >= (late - backlog.first) / task.percent:
            return None  # Celery falls behind at least as fast, so more calls there would make it worse.
    return Verdict("shed", f"its backlog on shim grew from {backlog.first:,} to {late:,}")


def _lack(task: TaskRollout, plan: Plan) -> str | None:
    sides = [("shim", task.shim)] * bool(task.percent) + [("Celery", task.celery)]
    short = [f"{side} has {figures.calls:,}" for side, figures in sides if figures.calls < plan.min_calls]
    return f"too few calls to judge, as {' and '.join(short)} of {plan.min_calls:,}" if short else None


def _doubt(task: TaskRollout, plan: Plan) -> str | None:
    """A sign that proves nothing yet buys more calls. Holding a task is no error, so it needs no proof."""
    for sign in _signs(task, plan):
        if sign.p < _DOUBT and task.shim.calls < _plenty(plan):
            return f"more calls must show whether {sign.reason}"
    return None


def _plenty(plan: Plan) -> int:
    return max(10 * plan.min_calls, 200)


def _retries(task: TaskRollout, waited: float, plan: Plan) -> Verdict | None:
    """It counts attempts, since a call that is retried for ever never ends, and would pass for a rare one.

    Attempts are not independent, and early in a step shim has had the retries of calls that have yet to
    end. So only a gross excess, or one that outlasts the step, is a rollback.
    """
    shim, celery = task.shim, task.celery
    if not (task.percent and shim.retried and celery.attempts):
        return None
    on_shim, on_celery = shim.retried / shim.attempts, celery.retried / celery.attempts
    p = fisher(shim.retried, shim.attempts, celery.retried, celery.attempts)
    if on_shim - on_celery <= 0.1 or p >= 0.001:
        return None
    task.is_rare = False
    is_gross = on_shim > _RETRIED_TIMES * on_celery and shim.retried >= _plenty(plan)
    is_over = is_gross or _is_out_of_time(task, waited, plan)
    return Verdict("roll back" if is_over else "hold", "it is retried more often on shim")


def _is_out_of_time(task: TaskRollout, waited: float, plan: Plan) -> bool:
    """Whether the step has taken its longest time, or will at the pace of its first tenth."""
    if waited < max(plan.longest_step / 10, SHORTEST_STEP):
        return False
    if task.percent in (0, 100):
        rarer = (task.shim if task.percent else task.celery).calls * 1.0
    else:
        rarer = (task.shim.calls + task.celery.calls) * min(task.percent, 100 - task.percent) / 100
    return waited >= plan.longest_step or rarer * plan.longest_step / waited < plan.min_calls
