"""Gives `shim.current_task()` a value where Celery runs a call itself: eagerly, or on its own worker.

Nothing that such a call saves is stored, and its worker is never seen to be stopping.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from celery import Task, signals
from kombu.utils.uuid import uuid

from shim.core.interface.queue import CURRENT, TaskContext
from shim.interop import saved_state

if TYPE_CHECKING:
    from shim.bridge.patches.install import Bridge

_POSITIONAL = ("args", "kwargs", "link", "link_error", "task_id", "retries")


def apply(
    bridge: "Bridge", task: Task, call: Callable[..., object], /, *given: Any, **options: Any
) -> object:
    """An eager call inside a job must not save over that job's state."""
    if len(given) <= _POSITIONAL.index("task_id"):
        options["task_id"] = options.get("task_id") or uuid()
    named = dict(zip(_POSITIONAL, given, strict=False)) | options
    context = TaskContext(named["task_id"], task.name, (named.get("retries") or 0) + 1)
    context.packed_state = saved_state.inherited(context.id, options)
    token = CURRENT.set(context)
    try:
        return call(*given, **options)
    finally:
        CURRENT.reset(token)


def follow_celerys_worker() -> None:
    signals.task_prerun.connect(_enter)
    signals.task_postrun.connect(_leave)


def _enter(task_id: str, task: Task, **_: object) -> None:
    if CURRENT.get() is None:
        CURRENT.set(_OnCelery(task_id, task.name, task.request.retries + 1))


def _leave(task_id: str, **_: object) -> None:
    if isinstance(context := CURRENT.get(), _OnCelery) and context.id == task_id:
        CURRENT.set(None)


class _OnCelery(TaskContext):
    """A call on Celery's own worker."""
