"""Where the tracer writes how a call ended."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from shim.compat import states
from shim.compat.exceptions import Retry

if TYPE_CHECKING:
    from shim.compat._tasks.context import Context
    from shim.compat.app.task import Task
    from shim.compat.backends.base import Backend

Receiver = TypeVar("Receiver", bound=Callable[..., object])


def reads_no_result(receiver: Receiver) -> Receiver:
    """Mark a receiver of `task_success` or `task_postrun`, so that no result is stored early for its sake."""
    vars(receiver)["_reads_no_result"] = True
    return receiver


def may_read_result(receiver: Callable[..., object]) -> bool:
    return getattr(receiver, "_reads_no_result", False) is not True


@dataclass(slots=True)
class Ending:
    state: str
    value: Any
    """What the body returned, or the exception."""
    traceback: str | None = None
    keep: bool = True
    """Whether the result backend stores it."""
    continues: bool = True
    """Whether the workflow hears of it."""

    def store(self, backend: Backend, request: Context) -> None:
        """It goes through the `mark_as_` methods, because backends override those."""
        if self.state == states.SUCCESS:
            backend.mark_as_done(request.id, self.value, request, True)
        elif self.state == states.RETRY:
            backend.mark_as_retry(request.id, self.value, self.traceback, request=request)
        elif self.state == states.FAILURE:
            backend.mark_as_failure(
                request.id, self.value, self.traceback, request=request, call_errbacks=False
            )
        elif self.state == states.REVOKED:
            backend.mark_as_revoked(request.id, str(self.value), request=request)
        else:
            backend.store_result(request.id, self.value, self.state, self.traceback, request=request)

    def concerns_workflow(self, request: Context) -> bool:
        linked = (
            request.callbacks or request.errbacks or request.carried_chain or request.chord or request.group
        )
        if self.state == states.RETRY:  # A `Retry` that was raised by hand has sent no successor.
            return bool(request.member_of) and self.continues and not request.has_successor
        return bool(linked or request.member_of) and self.continues

    def continue_workflow(self, task: Task, request: Context) -> None:
        from shim.compat.canvas._runtime import continuation

        if self.state == states.SUCCESS:
            continuation.after_success(task, request, self.value)
        elif self.state == states.IGNORED:
            continuation.after_ignored(task.app, request)
        elif self.state == states.RETRY:
            continuation.after_ignored(task.app, request, Retry("No retry was sent"))
        else:
            continuation.after_failure(task.app, request, self.value, self.traceback, self.state)


class EndingWriter:
    """Writes an ending at once, for a call outside a worker. A worker's subclass holds it for the outcome."""

    def running(self) -> AbstractContextManager[object]:
        """Surrounds the body."""
        return nullcontext()

    def end_body(self) -> None:
        """The body has returned or raised, or will not run."""

    def finish(self, coroutine: Coroutine[object, None, object]) -> object:
        """Runs an `async def` body to its end."""
        from shim.interop.coroutines import finish

        return finish(coroutine)

    def following(self, state: str) -> AbstractContextManager[object]:
        """Surrounds sends that take the place of the call, which is about to end in `state`."""
        return nullcontext()

    def report(self, state: str | None, meta: object) -> None:
        """`update_state` calls it with the task's progress."""

    def close(self, task: Task, request: Context, ending: Ending, watched: bool) -> None:
        """`watched` says that a hook or signal comes next, and may read the result."""
        if ending.keep:
            ending.store(task.backend, request)
        if ending.concerns_workflow(request):
            ending.continue_workflow(task, request)
