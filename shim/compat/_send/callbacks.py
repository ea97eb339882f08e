"""Calling or sending a signature because a task has ended."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Iterable
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from shim.compat.utils.functional import arity_greater, maybe_list
from shim.core.interface.queue import annotations as core_annotations
from shim.interop.as_native import TWIN_MARK

if TYPE_CHECKING:
    from shim.compat._tasks.context import Context
    from shim.compat.app.base import Celery
    from shim.compat.canvas import Signature

logger = logging.getLogger("celery.backends.base")


def call_errbacks(app: Celery, request: Context, error: BaseException, traceback: str | None) -> None:
    """Call those that take `(request, exc, traceback)`, and send the others the failed task's id."""
    for errback in map(app.signature, maybe_list(request.errbacks) or ()):
        try:
            if _runs_here(errback):
                call_directly(errback, (request, error, traceback))
            elif request.is_eager:
                errback.apply((request.id,))
            else:
                errback.apply_async((request.id,), **lineage(app, request))
        except Exception:
            logger.exception("The error callback %s of task %s failed", errback.task, request.id)


def lineage(app: Celery, request: Context) -> dict[str, Any]:
    """The options of whatever is sent because this task ended."""
    options = {"parent_id": request.id, "root_id": request.root_id or request.id}
    if app.conf.task_inherit_parent_priority:
        options["priority"] = (request.delivery_info or {}).get("priority")
    return options


def call_directly(signature: Signature, args: Iterable[Any]) -> Any:
    """The value of a direct call, even to an `async def` task."""
    returned = signature(*args)
    if isinstance(returned, CoroutineType):
        from shim.interop.coroutines import finish

        return finish(returned)
    return returned


def _runs_here(errback: Signature) -> bool:
    task = errback._known_task()
    if task is None or errback.subtask_type:
        return False
    function = (getattr(task, TWIN_MARK, False) and task.__header__) or task.run
    bound = inspect.ismethod(function)
    if errback.immutable:
        return not bound and arity_greater(function, 1)
    return _takes(function, errback, 3) and not (bound and _takes(function, errback, 1))


def _takes(function: Callable[..., object], errback: Signature, count: int) -> bool:
    try:
        core_annotations.signature(function).bind(*[None] * count, *errback.args, **errback.kwargs)
    except TypeError:
        return False
    return True
