"""The host of an attempt that has a process or thread to itself. Nothing here suspends."""

import asyncio
import contextlib
import inspect
import math
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from shim.core.redis.reconnect import run_patiently
from shim.core.redis.store import Steps
from shim.core.worker import lifespan
from shim.core.worker.aio.timeout import Watchdog
from shim.core.worker.attempt import Attempt, Interrupted
from shim.core.worker.os.threads import Threads
from shim.core.worker.pool.shared_state import LOOK_EVERY, SlotState

if TYPE_CHECKING:
    from shim.core.api.app import App

T = TypeVar("T")

# An async body is cancelled at its timeout, and killed this much later if that did not end it.
_CANCEL_GRACE = 1.0
_NO_LIMIT = contextlib.nullcontext()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a runner's coroutine with no event loop, so that a sync task may start its own."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]
    raise RuntimeError("A runner suspended other than through its host.")


def _new_runner() -> asyncio.Runner:
    """With a factory, the loop does not become the thread's current one, which sync tasks use and close."""
    return asyncio.Runner(loop_factory=asyncio.new_event_loop)


class SlotHost:
    """`alert` wakes whoever enforces the deadlines in the slot's state."""

    def __init__(self, app: "App", state: SlotState, alert: Callable[[], object]) -> None:
        self.app = app
        self.resources: Any = None
        self.soft_error: Callable[[], BaseException] | None = None
        """What a soft limit's signal raises at this moment."""
        self.job_lock = threading.RLock()
        """A slot passes it on leaving a soft limit or a job. Holding it keeps a thread where it is."""
        self.body_started = 0.0
        """When the latest body began, by `time.monotonic()`."""
        self._state = state
        self._alert = alert
        self._runner = _new_runner()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._threads = Threads()
        self._grace = 0.0

    @contextlib.contextmanager
    def lifespan(self) -> Iterator[None]:
        """Within the app's lifespan, with one event loop for all the async code that the slot runs."""
        with contextlib.ExitStack() as stack:
            stack.callback(self._close_loop)
            stack.callback(self._threads.close)
            for middleware in self.app.middleware:
                stack.callback(middleware.flush)
            try:
                self.resources = self._enter_lifespan(stack)
            except BaseException as error:
                self._state.failure = f"{type(error).__name__}: {error}"
                raise
            self._state.in_lifespan = 1
            yield

    def _enter_lifespan(self, stack: contextlib.ExitStack) -> Any:
        return lifespan.enter(self.app.lifespan_function, stack, self.wait)

    def _close_loop(self) -> None:
        if self._loop and not self._loop.is_closed():
            self._runner.close()

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        if self._loop and self._loop.is_closed():  # An async task has handed it to sync code.
            self._runner = _new_runner()
        loop = self._loop = self._runner.get_loop()
        task = loop.create_task(coroutine)
        try:
            return loop.run_until_complete(task)
        finally:
            if not task.done():
                # A signal's exception left the loop, and the task must not resume under the next job.
                task.cancel()
                loop.run_until_complete(asyncio.wait([task]))

    def is_cancelled(self) -> bool:
        return False

    def is_stopping(self) -> bool:
        return bool(self._state.worker_stopping)

    def note_save(self) -> None:
        self._state.has_saved = 1

    async def call(self, function: Callable[..., Any], /, *args: Any) -> Any:
        value = function(*args)
        return self.wait(value) if inspect.iscoroutine(value) else value

    async def run_body(self, attempt: Attempt, body: Callable[[], Any], is_async: bool) -> Any:
        if not is_async:
            with self._timed(attempt, 0.0):
                return await self.call(body)
        with self._timed(attempt, _CANCEL_GRACE):
            # The watchdog waits for the body's threads without end, since the hard limit has one.
            return self.wait(Watchdog(attempt, self._threads, lambda _: math.inf).run(body))

    def _timed(self, attempt: Attempt, grace: float) -> contextlib.AbstractContextManager[None]:
        self._grace, self.body_started = grace, attempt.started
        return self._hard_limit(attempt.timeout, grace) if attempt.timeout else _NO_LIMIT

    async def isolated(self, attempt: Attempt, work: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        return await work(attempt, *args)

    async def ask(self, steps: Callable[[], Steps[T]]) -> T:
        return run_patiently(self.app.store, steps)

    def restart_timeout(self, attempt: Attempt) -> None:
        if self._state.hard_deadline:
            self._state.hard_deadline = attempt.active_at + self._state.hard_limit + self._grace

    def hard_limit(self, seconds: float | None) -> contextlib.AbstractContextManager[None]:
        return self._hard_limit(seconds, 0.0) if seconds else _NO_LIMIT

    @contextlib.contextmanager
    def _hard_limit(self, seconds: float, grace: float) -> Iterator[None]:
        self._state.hard_limit = seconds
        self._state.hard_deadline = time.monotonic() + seconds + grace
        self._announce(seconds)
        try:
            yield
        finally:
            with self.job_lock:
                self._state.hard_deadline = 0
            if self._state.timed_out:  # The body may have swallowed the first one.
                raise Interrupted

    def _announce(self, seconds: float) -> None:
        """The supervisor finds a later deadline by itself, and waking it costs a look at every slot."""
        if seconds <= LOOK_EVERY:
            self._alert()

    @contextlib.contextmanager
    def limits_paused(self) -> Iterator[None]:
        state = self._state
        with self.job_lock:
            soft, hard, paused_at = state.soft_deadline, state.hard_deadline, time.monotonic()
            state.soft_deadline = state.hard_deadline = 0
        try:
            yield
        finally:
            if soft or hard:
                pause = time.monotonic() - paused_at
                state.soft_deadline, state.hard_deadline = soft and soft + pause, hard and hard + pause
                self._alert()

    @contextlib.contextmanager
    def soft_limit(self, seconds: float | None, error: Callable[[], BaseException]) -> Iterator[None]:
        # The error is set even without a limit, since a revoke may send the same signal.
        self.soft_error, self.body_started = error, time.monotonic()
        try:
            if seconds:
                self._state.soft_deadline = time.monotonic() + seconds
                self._announce(seconds)
            yield
        finally:
            self.soft_error = None
            with self.job_lock:
                self._state.soft_deadline = 0
