"""Runs an async body so that a timeout or an abort can cancel it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from shim.core.worker.attempt import Attempt, Interrupted, TimedOut


class _Watchdog:
    __slots__ = ("attempt", "cancels", "task", "timed_out", "timer")

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.task: Any = asyncio.current_task()
        self.timer: asyncio.TimerHandle | None = None
        self.timed_out = False
        self.cancels = 0

    def check_timeout(self) -> None:
        left = self.attempt.active_at + (self.attempt.timeout or 0) - time.monotonic()
        if left > 0:
            self.timer = self.task.get_loop().call_later(left, self.check_timeout)
        else:
            self.timed_out = True
            self.cancel()

    def cancel(self) -> None:
        if self.timer:
            self.timer.cancel()
        self.cancels += 1
        self.task.cancel()
        # Again and again, for a body that swallows the cancellation.
        self.timer = self.task.get_loop().call_later(2, self.cancel)


async def watched(attempt: Attempt, body: Callable[[], Awaitable[Any]]) -> Any:
    """Raises `TimedOut` or `Interrupted` only once the body has really ended."""
    watchdog = _Watchdog(attempt)
    if attempt.timeout:
        attempt.active_at = time.monotonic()
        watchdog.check_timeout()
    attempt.stop = watchdog.cancel
    try:
        return await body()
    finally:
        attempt.stop = None
        if watchdog.timer:
            watchdog.timer.cancel()
        for _ in range(watchdog.cancels):
            watchdog.task.uncancel()
        if watchdog.cancels:
            raise TimedOut if watchdog.timed_out else Interrupted
