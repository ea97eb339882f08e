"""Slots that are threads, and have all their async code run on one event loop."""

import asyncio
import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable, Coroutine, Generator, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from shim.core.worker import lifespan
from shim.core.worker.attempt import Interrupted
from shim.core.worker.os.threads import Interruptible
from shim.core.worker.pool.dispatcher import Dispatcher
from shim.core.worker.pool.host import SlotHost
from shim.core.worker.pool.loop import AsyncScope, SlotSettings
from shim.core.worker.pool.shared_state import SlotState
from shim.core.worker.pool.slots import ThreadSlot

if TYPE_CHECKING:
    from shim.core.api.app import App

T = TypeVar("T")
MakeError = Callable[[], BaseException]

# A coroutine that has not reached an `await` this long after an interruption is blocking the loop.
_BLOCKING_AFTER = 0.25
_CLOSE_PATIENCE = 5.0


class _Run(Generic[T]):
    """One coroutine on the loop, for a thread that waits for it."""

    def __init__(self, loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> None:
        self._loop = loop
        self._coroutine = coroutine
        self._news: queue.SimpleQueue[MakeError | None] = queue.SimpleQueue()
        """It gets each interruption, and None at the end."""
        self._undelivered: list[MakeError] = []
        self._starting: asyncio.Task[None] | None = None
        self._task: asyncio.Task[None] | None = None
        """The same task, once it has begun and so can take a cancellation."""
        self._step: Interruptible | None = None
        self._has_ended = False
        self._error: BaseException | None = None

    def interrupt(self, error: MakeError) -> None:
        self._news.put(error)

    def wait(self, scope: AsyncScope = contextlib.nullcontext) -> T:
        try:
            self._loop.call_soon_threadsafe(self._start, scope, context=contextvars.copy_context())
            is_stopped = self._watch()
        except BaseException:
            # A limit struck this thread just as it began to wait, and the coroutine must not outlive its job.
            self._deliver_soon(Interrupted)
            raise
        if is_stopped:
            raise Interrupted
        if self._error:
            raise self._error
        return self._value

    def _watch(self) -> bool:
        """Returns at the coroutine's end, with whether it was told to stop."""
        is_stopped = False
        while True:
            step = self._step
            try:
                error = self._news.get(timeout=_BLOCKING_AFTER if self._undelivered else None)
            except queue.Empty:
                if step and step is self._step and (error := self._next_error()):
                    self._break_into(step, error)
                continue
            if error is None:
                return is_stopped
            is_stopped = is_stopped or error is Interrupted
            self._deliver_soon(error)

    def _break_into(self, step: Interruptible, error: MakeError) -> None:
        if not step.interrupt(type(error())):  # It has just reached an `await` after all.
            self._deliver_soon(error)

    def _deliver_soon(self, error: MakeError) -> None:
        self._undelivered.append(error)
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._deliver)

    def _next_error(self) -> MakeError | None:
        try:
            return self._undelivered.pop()
        except IndexError:
            return None

    # These run on the loop.

    def _start(self, scope: AsyncScope) -> None:
        self._starting = self._loop.create_task(self._attend(scope))

    def _deliver(self) -> None:
        if not self._task:
            if self._starting:
                self._loop.call_soon(self._deliver)
        elif (error := self._next_error()) and not self._has_ended:
            # A runner that sees its error made knows the cancellation for that error.
            error()
            self._task.cancel()

    async def _attend(self, scope: AsyncScope) -> None:
        self._task = asyncio.current_task()
        try:
            async with scope():
                try:
                    self._value: T = await self
                finally:
                    self._has_ended = True
        except BaseException as error:  # A SystemExit must end its own slot, and not the loop.
            self._error = error
        self._news.put(None)

    def __await__(self) -> Generator[Any, Any, T]:
        """The coroutine goes step by step, so that an error raised in one cannot land in another job."""
        resume: Callable[[], object] = partial(self._coroutine.send, None)
        while True:
            step = self._step = Interruptible(resume, Interrupted)
            try:
                awaited = step.run()
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            finally:
                self._step = None
            try:
                resume = partial(self._coroutine.send, (yield awaited))
            except BaseException as error:
                resume = partial(self._coroutine.throw, error)


class _LoopThread:
    """The loop, and the app's lifespan on it."""

    def __init__(self, app: "App") -> None:
        self.loop = asyncio.new_event_loop()
        self._app = app
        self._lifespan = contextlib.ExitStack()
        self._entering = threading.Lock()
        self._resources: list[object] = []
        self._closing = False
        self._thread = threading.Thread(target=self._serve, name="shim-loop", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop):
            asyncio.set_event_loop(self.loop)
            while not self._closing:
                # An asyncio task that a job has started may stop the loop, or raise one of these through it.
                with contextlib.suppress(SystemExit, KeyboardInterrupt):
                    self.loop.run_forever()

    def resources(self) -> object:
        """The first slot to ask enters the lifespan for all."""
        with self._entering:
            if not self._resources:
                self._resources = [lifespan.enter(self._app.lifespan_function, self._lifespan, self._wait)]
        return self._resources[0]

    def _wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return _Run(self.loop, coroutine).wait()

    def close(self) -> None:
        if self._closing:
            return
        answered = threading.Event()
        self.loop.call_soon_threadsafe(answered.set)
        try:
            if answered.wait(_CLOSE_PATIENCE):  # An abandoned job may be blocking the loop for good.
                self._lifespan.close()
        finally:
            self._closing = True
            self.loop.call_soon_threadsafe(self.loop.stop)
            self._thread.join(1)


class _Host(SlotHost):
    def __init__(
        self,
        app: "App",
        state: SlotState,
        alert: Callable[[], object],
        shared: _LoopThread,
        scope: AsyncScope,
    ) -> None:
        super().__init__(app, state, alert)
        self.run: _Run[Any] | None = None
        self._shared = shared
        self._scope = scope

    def _enter_lifespan(self, stack: contextlib.ExitStack) -> object:
        return self._shared.resources()

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        run = _Run(self._shared.loop, coroutine)
        with self._waiting_for(run):
            return run.wait(self._scope)

    @contextlib.contextmanager
    def _waiting_for(self, run: _Run[Any]) -> Iterator[None]:
        try:
            with self.job_lock:
                self.run = run
            yield
        finally:
            with self.job_lock:
                self.run = None


class AsyncioDispatcher(Dispatcher):
    _shared: _LoopThread | None = None

    def _new_host(self, state: SlotState, settings: SlotSettings) -> SlotHost:
        app = self._upkeep.app
        self._shared = self._shared or _LoopThread(app)
        return _Host(app, state, self._alert, self._shared, settings.async_scope)

    def start(self) -> None:
        if vitals := self._upkeep.vitals:
            self._shared = self._shared or _LoopThread(self._upkeep.app)
            self._shared.loop.call_soon_threadsafe(vitals.watch, self._shared.loop)
        super().start()

    def close(self) -> None:
        super().close()
        if self._shared:
            self._shared.close()


class AsyncioSlot(ThreadSlot):
    """Its thread runs the runner and any sync body, so neither holds up the loop."""

    pool = "asyncio"
    dispatcher_class = AsyncioDispatcher

    def _throw(self, error: MakeError) -> None:
        host = self._loop.host
        with host.job_lock:
            if isinstance(host, _Host) and host.run:
                host.run.interrupt(error)
            else:
                super()._throw(error)
