"""The host of attempts that share an event loop: async code runs on it, and sync code in threads."""

import asyncio
import contextlib
import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from shim.core.errors import ConfigError
from shim.core.redis.reconnect import arun_patiently
from shim.core.redis.store import Steps
from shim.core.worker.aio import blocked_loop
from shim.core.worker.aio.timeout import Watchdog
from shim.core.worker.attempt import Attempt, Interrupted, TimedOut
from shim.core.worker.os.threads import Interruptible, Threads

if TYPE_CHECKING:
    from shim.core.api.app import App
    from shim.core.worker.aio.subprocesses import ChildPool

T = TypeVar("T")

# The threads of a stopped async body are waited for longer if a retry could run beside them.
RETRY_PATIENCE, _LAST_PATIENCE = 60.0, 1.0


class LoopHost:
    def __init__(self, app: "App", concurrency: int) -> None:
        self.app = app
        self.resources: Any = None
        self._owners: dict[asyncio.Task[Any], int] = {}
        self._concurrency = concurrency
        self._loop = asyncio.get_running_loop()
        self._threads = Threads()
        self._children: ChildPool | None = None
        self._stops_blocked_loop = self._is_stopping = False

    def prepare(self) -> None:
        """Call it before the process has threads or resources."""
        if any(task.settings.timeout and not task.is_async for task in self.app.tasks.values()):
            self._open_children()

    def _open_children(self) -> "ChildPool":
        from shim.core.worker.aio.subprocesses import ChildPool

        self._children = self._children or ChildPool(self.app, self._concurrency)
        if self._is_stopping:
            self._children.note_stopping()
        return self._children

    async def close(self) -> None:
        self._threads.close()
        if self._children:
            await self._children.close()

    def belong_to(self, *tasks: "asyncio.Task[Any]") -> None:
        """The worker's own tasks. A cancellation of any, from now on, is the worker's."""
        self._owners = {task: task.cancelling() for task in tasks}

    def is_cancelled(self) -> bool:
        return any(task.cancelling() > before for task, before in self._owners.items())

    def note_stopping(self) -> None:
        """It is safe from a signal handler, so that a job that keeps the loop also learns."""
        self._is_stopping = True
        if self._children:
            self._children.note_stopping()

    def is_stopping(self) -> bool:
        return self._is_stopping

    def note_save(self) -> None:
        """The attempt that saves is the one that is settled."""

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
            return await self._watch(attempt, body)
        call = Interruptible(body, Interrupted)
        attempt.stop = call.interrupt
        try:
            value = await self._threads.run(call.run)
        finally:
            attempt.stop = None
        # A sync decorator around an async function hands back its coroutine.
        return await self._watch(attempt, lambda: value) if inspect.iscoroutine(value) else value

    def _watch(self, attempt: Attempt, body: Callable[[], Any]) -> Awaitable[Any]:
        watchdog = Watchdog(attempt, self._threads, _patience)
        if attempt.timeout and not self._stops_blocked_loop:
            self._stops_blocked_loop = blocked_loop.listen()
        if attempt.timeout and self._stops_blocked_loop:
            return blocked_loop.watch(watchdog, body)
        return watchdog.run(body)

    async def isolated(self, attempt: Attempt, work: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        return await self._open_children().run(attempt, work, args)  # type: ignore[no-any-return]

    async def ask(self, steps: Callable[[], Steps[T]]) -> T:
        return await arun_patiently(self.app.store, steps)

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

    def limits_paused(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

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


def _patience(attempt: Attempt) -> float:
    retry_follows = attempt.attempt <= attempt.retries and not attempt.aborted
    return RETRY_PATIENCE if retry_follows else _LAST_PATIENCE
