"""Runs an async body so that a timeout or an abort can end it."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from shim.core.worker.attempt import Attempt, Interrupted, TimedOut, raise_if_handed_back
from shim.core.worker.os.threads import Threads

if TYPE_CHECKING:
    from shim.core.worker.aio.thread_calls import ThreadCalls

# A body has this many seconds to clean up before it is cancelled again.
CANCEL_AGAIN_AFTER = 2.0

TIMED: ContextVar["Watchdog | None"] = ContextVar("shim_watchdog", default=None)
"""The watchdog of the running code's attempt, if that has a timeout."""
AROUND_THREAD_CALL: ContextVar[Callable[..., Any] | None] = ContextVar("shim_around_thread", default=None)
"""It is given each function that the running code hands to the loop's default executor, and calls it."""


class Lingering(TimedOut):
    """The body has ended, but a call that it handed to a thread has not."""


class Watchdog:
    """`patience(attempt)` is how long a stopped body's threads are waited for."""

    __slots__ = (
        "_body",
        "_cancels",
        "_patience",
        "_task",
        "_thread_calls",
        "_threads",
        "_timer",
        "attempt",
        "spared_until",
        "timed_out",
    )

    def __init__(self, attempt: Attempt, threads: Threads, patience: Callable[[Attempt], float]) -> None:
        self.attempt = attempt
        self.timed_out = False
        self.spared_until = 0.0
        self._threads = threads
        self._patience = patience
        self._task: Any = None
        self._body: Any = None
        self._thread_calls: ThreadCalls | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._cancels = 0

    async def run(self, body: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        """Raises `TimedOut` or `Interrupted` only once the body has really ended."""
        attempt, token = self.attempt, None
        self._task = asyncio.current_task()
        if attempt.timeout:
            follow_thread_calls(self._task.get_loop())
            token, attempt.active_at = TIMED.set(self), time.monotonic()
            self._check_timeout()
        attempt.stop = self._cancel
        try:
            self._body = body()
            return await self._body
        except BaseExceptionGroup as group:
            raise_if_handed_back(group)
            raise
        finally:
            attempt.stop = self._body = None
            if token:
                TIMED.reset(token)
            if self._timer:
                self._timer.cancel()
            if self._cancels or self.timed_out:
                await self._end_stopped()

    @property
    def is_watching(self) -> bool:
        return self._body is not None

    def seconds_left(self) -> float:
        """Until the body is to be stopped, or stopped again."""
        due = self.attempt.active_at + (self.attempt.timeout or 0)
        return max(due, self.spared_until) - time.monotonic()

    def thread_calls(self) -> "ThreadCalls":
        from shim.core.worker.aio.thread_calls import ThreadCalls

        self._thread_calls = self._thread_calls or ThreadCalls(self._threads)
        return self._thread_calls

    def _check_timeout(self) -> None:
        if (left := self.seconds_left()) > 0:
            self._timer = self._task.get_loop().call_later(left, self._check_timeout)
        else:
            self.timed_out = True
            self._cancel()

    def _cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._cancels >= 2:
            # The body swallows cancellations. Closing it raises GeneratorExit at its `await`.
            with contextlib.suppress(Exception, asyncio.CancelledError):
                self._body.close()
        self._cancels += 1
        self._task.cancel()
        self.spared_until = time.monotonic() + CANCEL_AGAIN_AFTER
        self._timer = self._task.get_loop().call_later(CANCEL_AGAIN_AFTER, self._cancel)

    async def _end_stopped(self) -> None:
        for _ in range(self._cancels):
            self._task.uncancel()
        ended = not self._thread_calls or await self._thread_calls.end(partial(self._patience, self.attempt))
        if not self.timed_out:
            raise Interrupted
        raise TimedOut if ended else Lingering


def follow_thread_calls(loop: Any) -> None:
    """Unlike a default executor, this also sees other executors, and changes nothing for other code."""
    if getattr(loop.run_in_executor, "func", None) is not _run_in_executor:
        loop.run_in_executor = partial(_run_in_executor, loop.run_in_executor)


def _run_in_executor(usual: Callable[..., Any], executor: Any, func: Callable[..., Any], *args: Any) -> Any:
    if executor is None and (around := AROUND_THREAD_CALL.get()):
        func = partial(around, func)
    watchdog = TIMED.get()
    submit = watchdog.thread_calls().submit if watchdog and watchdog.is_watching else usual
    return submit(executor, func, *args)
