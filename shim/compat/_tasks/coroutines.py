"""`async def` tasks. The tracer is synchronous, so it has an event loop run each one to its end."""

from __future__ import annotations

from functools import wraps
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shim.compat.app.task import Task


def block_when_traced(task: Task) -> None:
    """Await the body inside `run`, so that a `__call__` override and autoretry surround all of it.

    A direct call still returns the coroutine.
    """
    start = task.run

    @wraps(start)
    def run(*args: Any, **kwargs: Any) -> Any:
        request = task.request
        if not request._blocking or request._writer is None:
            return start(*args, **kwargs)
        request._blocking = False
        try:
            return request._writer.finish(start(*args, **kwargs))
        finally:
            request._blocking = True

    task.run = run  # type: ignore[method-assign]
