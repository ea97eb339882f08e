"""What a delivery's fate and its task's options mean: whether the call runs, or only ends."""

import math
from enum import Enum, auto
from typing import Protocol

from shim.core.interface.queue import CHECKPOINT, Delivery, Fate, Rate

_REVOKED = (Fate.ABORTED, Fate.TERMINATED, Fate.EXPIRED)
# Redis counts in milliseconds, so a high rate is kept in batches of at least this many seconds.
_SHORTEST_WINDOW = 0.05


class Action(Enum):
    RUN = auto()
    """The call runs, unless its stamp is revoked or it must first line up."""
    RUN_AS_NATIVE = auto()
    """A native task has its name."""
    WAIT_FOR_TASK = auto()
    """This worker has no task of its name."""
    RESUME = auto()
    """The call had ended, and its worker was lost before all of that was written."""
    REVOKE = auto()
    EXPIRE = auto()
    REFUSE = auto()
    """Its message cannot be read."""
    TIME_OUT = auto()
    FAIL_LOST = auto()
    """Its process died, and it may not simply run again."""


class LossOptions(Protocol):
    """The options of a task that say what follows the death of its process."""

    @property
    def acks_late(self) -> bool | None: ...

    @property
    def reject_on_worker_lost(self) -> bool | None: ...

    @property
    def retry_on_worker_lost(self) -> bool | None: ...


def decide(
    delivery: Delivery,
    task: LossOptions | None,
    *,
    is_readable: bool,
    is_native: bool,
    now: float,
    has_saved: bool = False,
) -> Action:
    """`task` is None if the worker has no Celery task of this name. `now` is by Redis's clock."""
    fate = delivery.fate
    if fate is Fate.FRESH and task is not None and is_readable:
        return Action.RUN
    if fate is Fate.RECORDED:
        return Action.RESUME
    if task is None and is_native and is_readable:
        return Action.RUN_AS_NATIVE
    if fate in _REVOKED:
        return Action.REVOKE
    if task is None:  # The worker that has the task may also have its serializer.
        return Action.WAIT_FOR_TASK
    if not is_readable:
        return Action.REFUSE
    if fate is Fate.TIMEOUT:
        return Action.TIME_OUT
    if fate is Fate.STOPPED and delivery.detail == CHECKPOINT:
        return Action.RUN
    if not (fate.may_run and _runs_again(task, fate, has_saved)):
        return Action.FAIL_LOST
    # The core has checked the expiry of a fresh delivery only.
    return Action.EXPIRE if (delivery.expires_at or math.inf) <= now else Action.RUN


def _runs_again(task: LossOptions, fate: Fate, has_saved: bool) -> bool:
    """A call that was acknowledged early never runs twice, unless it has saved a point to resume from."""
    if has_saved and not task.retry_on_worker_lost:
        return True
    if fate is Fate.CRASHED:
        return bool(task.acks_late and task.reject_on_worker_lost and not task.retry_on_worker_lost)
    return bool(task.acks_late)


def worker_rate(per_second: float) -> Rate:
    """Celery's `rate_limit` holds for each worker, over all of its slots."""
    starts = math.ceil(per_second * _SHORTEST_WINDOW)
    return Rate(starts, starts / per_second) if starts > 0 else Rate()
