"""The host of attempts that share an event loop: async code runs on it, and sync code in threads."""

import asyncio
import contextlib
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from shim.core.errors import ConfigError
from shim.core.store import Steps
from shim.core.worker.attempt import Attempt, Interrupted, TimedOut
from shim.core.worker.patience import ainsist
from shim.core.worker.threads import Threads, raise_in
from shim.core.worker.watchdog import watched

if TYPE_CHECKING:
    from shim.core.app import App
    from shim.core.worker.nursery import Nursery

T = TypeVar("T")


class LoopHost:
    def __init__(self, app: "App", concurrency: int) -> None:
        self.app = app
        self.resources: Any = None
        self.working: asyncio.Task[None] | None = None
        """The worker's own task."""
        self._concurrency = concurrency
        self._loop = asyncio.get_running_loop()
        self._threads = Threads()
        self._nursery: Nursery | None = None

    def prepare(self) -> None:
        """Call it before the process has threads or resources."""
        if any(task.settings.timeout and not task.is_async for task in self.app.tasks.values()):
            self._open_nursery()

    def _open_nursery(self) -> "Nursery":
        from shim.core.worker.nursery import Nursery

        self._nursery = self._nursery or Nursery(self.app, self._concurrency)
        return self._nursery

    async def close(self) -> None:
        self._threads.close()
        if self._nursery:
            await self._nursery.close()

    def is_cancelled(self) -> bool:
        return bool(self.working and self.working.cancelling())

    async def call(self, function: Callable[..., Any], /, *args: Any) -> Any:
        value = (
            function(*args)
            if inspect.iscoroutinefunction(function)
            else await self._threads.run(function, *args)
        )
        return await value if inspect.iscoroutine(value) else value

    async def run_body(self, attempt: Attempt, body: Callable[[], Any], is_async: bool) -> Any:
        if attempt.aborted:
            raise Interrupted
        if is_async:
            return await watched(attempt, body)
        value = await self._threads.run(_interruptibly, attempt, body)
        # A sync decorator around an async function hands back its coroutine.
        return await watched(attempt, lambda: value) if inspect.iscoroutine(value) else value

    async def isolated(self, attempt: Attempt, work: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        return await self._open_nursery().run(attempt, work, args)  # type: ignore[no-any-return]

    async def ask(self, steps: Callable[[], Steps[T]]) -> T:
        return await ainsist(self.app.store, steps)

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def hard_limit(self, seconds: float | None) -> contextlib.AbstractContextManager[None]:
        if seconds:
            raise ConfigError(
                "This task has a time limit that only a pool enforces. Run it with `shim worker`."
            )
        return contextlib.nullcontext()

    def soft_limit(
        self, seconds: float | None, error: Callable[[], BaseException]
    ) -> contextlib.AbstractContextManager[None]:
        return self.hard_limit(seconds)

    def restart_timeout(self, attempt: Attempt) -> None:
        """The watchdog reads `attempt.active_at` for itself."""


class ThreadsOnlyHost(LoopHost):
    """For tests, whose mocks and databases would not see what a child process did."""

    def prepare(self) -> None:
        """It has no children."""

    async def isolated(self, attempt: Attempt, work: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        attempt.active_at, timed_out = time.monotonic(), False
        running = asyncio.ensure_future(work(attempt, *args))
        while not running.done():
            if attempt.timeout and attempt.stop and time.monotonic() - attempt.active_at >= attempt.timeout:
                timed_out = True
                attempt.stop()
            await asyncio.wait([running], timeout=0.02)
        if timed_out and running.exception():
            raise TimedOut
        return running.result()


def _interruptibly(attempt: Attempt, body: Callable[[], Any]) -> Any:
    """Run a body in this thread, where an abort may raise inside it but never after it."""
    thread, armed = threading.get_ident(), threading.Lock()

    def interrupt() -> None:
        if armed.acquire(blocking=False):
            raise_in(thread, Interrupted)

    attempt.stop = interrupt
    try:
        if attempt.aborted:
            raise Interrupted
        return body()
    finally:
        attempt.stop = None
        if not armed.acquire(blocking=False):
            _await_interruption()


def _await_interruption() -> None:
    """The exception has been raised, or is about to be. Give it a place to land."""
    for _ in range(10):
        threading.Event().wait(0.001)
