"""The asyncio worker: one process, many jobs at once, and one exchange for each batch of them."""

import asyncio
import contextlib
import selectors
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from shim.core.errors import BrokerError
from shim.core.logs import log
from shim.core.model import outcome
from shim.core.model.delivery import Fate
from shim.core.ops.transitions import BATCH
from shim.core.redis.reconnect import PAUSE, arun_patiently, log_outage
from shim.core.worker import lifespan
from shim.core.worker.aio import blocked_loop
from shim.core.worker.aio.host import LoopHost
from shim.core.worker.aio.idle import IdleClock
from shim.core.worker.attempt import Attempt, Crashed
from shim.core.worker.consumer import LONGEST_SLEEP, Consumer
from shim.core.worker.execute import execute
from shim.core.worker.os import fork
from shim.core.worker.settings import WorkerSettings
from shim.core.worker.upkeep import Upkeep

if TYPE_CHECKING:
    from shim.core.api.app import App

CONCURRENCY = 32


class AsyncWorker:
    """Make it inside its event loop. `stop` is safe from signal handlers and other threads."""

    def __init__(self, app: "App", settings: WorkerSettings, host: type[LoopHost] = LoopHost) -> None:
        self._app = app
        self._burst = settings.burst
        self._grace = settings.grace_seconds()
        self._size = settings.slots(CONCURRENCY)
        self._loop = asyncio.get_running_loop()
        self._clock = IdleClock()
        self._host = host(app, self._size)
        self.upkeep = upkeep = Upkeep(
            app, settings, self._on_revoked, self._on_fenced, pool="asyncio", concurrency=self._size
        )
        upkeep.control.commands.update(idle=self._clock.seconds, stop=self.stop)
        upkeep.add_duty(blocked_loop.look)
        self._consumer = Consumer(
            self._host, upkeep.id, upkeep.id, upkeep.queues, upkeep.lease, upkeep.in_order
        )
        self._running: dict[Attempt, asyncio.Task[None]] = {}
        self._consumer.running = self._running
        self._lost: set[Attempt] = set()
        self._news = asyncio.Event()
        self._sleeper: asyncio.Task[None] | None = None
        self._stopping = False
        self._halted: asyncio.Future[None] = self._loop.create_future()

    async def run(self, on_ready: Callable[[], object] = lambda: None) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self.upkeep.set_leaving, False)
            stack.push_async_callback(self._host.close)
            for middleware in self._app.middleware:
                stack.push_async_callback(self._host.call, middleware.flush)
            if self._app.store.address.scheme == "memory":
                self._app.store.address.locate()
            self._host.prepare()
            while not await self._host.call(self.upkeep.start):
                if self._stopping:
                    return
                await asyncio.sleep(PAUSE)
            stack.push_async_callback(self._host.call, self.upkeep.leave)
            stack.enter_context(self._keeping_up())
            context = lifespan.context_of(self._app.lifespan_function)
            is_async = hasattr(context, "__aenter__")
            self._host.resources = (
                await stack.enter_async_context(context) if is_async else stack.enter_context(context)
            )
            if self._stopping:
                return
            if vitals := self.upkeep.vitals:
                vitals.note_ready(lambda: (len(self._running), self._size))
                vitals.watch(self._loop)
                stack.callback(vitals.note_end)
            on_ready()
            working = asyncio.create_task(self._work())
            self._host.belong_to(working, asyncio.current_task() or working)
            stack.push_async_callback(self._cut_short, working)
            done, _ = await asyncio.wait([working, self._halted], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()

    def stop(self, grace: float | None = None) -> None:
        """Claim no more. Jobs still running after `grace` are stopped, and follow their recovery policy."""
        self._stopping = True
        self._host.note_stopping()
        self.upkeep.keeper.note_stopping()
        self._soon(self._news.set)
        self._soon(self._leave_if_idle)
        grace = self._grace if grace is None else grace
        if grace is not None:
            self._soon(self._loop.call_later, grace, self._halt)

    def _leave_if_idle(self) -> None:
        self.upkeep.set_leaving(self._clock.seconds() > 0)

    def _soon(self, function: Callable[..., object], *args: Any) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(function, *args)

    def _halt(self, error: BaseException | None = None) -> None:
        if self._halted.done():
            return
        if error:
            self._halted.set_exception(error)
        else:
            self._halted.set_result(None)

    async def _work(self) -> None:
        consumer, store, running = self._consumer, self._app.store, self._running
        while True:
            self._news.clear()
            free = 0 if self._stopping else min(self._size - len(running), BATCH)
            last = self._stopping and not running
            try:
                claimed = await store.arun(consumer.exchange(free, last))
                for attempt in claimed:
                    running[attempt] = self._loop.create_task(self._attend(attempt))
                self._clock.note(bool(running) or consumer.unsettled)
                if self._stopping:
                    self._leave_if_idle()
                if claimed:
                    # Jobs that end without waiting are then settled with no sleep in between.
                    await asyncio.sleep(0)
                if consumer.unsettled:
                    continue
                if last and not running:
                    return
                if self._burst and not running and await store.arun(consumer.is_drained()):
                    self._stopping = True
                    continue
            except BrokerError as error:
                log_outage(error)
                if self._stopping and self._clock.seconds():
                    return
                await asyncio.sleep(PAUSE)
                continue
            if len(claimed) == free and free and len(running) < self._size:
                continue
            await self._rest(hungry=len(claimed) < free)

    async def _rest(self, hungry: bool) -> None:
        wait = self._consumer.rest_for() if hungry else LONGEST_SLEEP
        if hungry and not self._sleeper:
            self._sleeper = self._loop.create_task(self._sleep())
        timer = self._loop.call_later(min(wait, 0.1) if self._burst and hungry else wait, self._on_timer)
        await self._news.wait()
        timer.cancel()

    def _on_timer(self) -> None:
        self._consumer.woken_by = self._consumer.woken_by or ""
        self._news.set()

    async def _sleep(self) -> None:
        await arun_patiently(self._app.store, lambda: self._consumer.sleep(LONGEST_SLEEP))
        self._sleeper = None
        self._news.set()

    async def _attend(self, attempt: Attempt) -> None:
        try:
            ended = await execute(attempt)
        except BaseException as error:
            # Whatever ends a deploy's grace period may reach the children first.
            is_killed_in_shutdown = self._stopping and isinstance(error, Crashed)
            if self._host.is_cancelled() or attempt in self._lost or is_killed_in_shutdown:
                ended = outcome.interrupted(Fate.STOPPED)
            else:
                cause = str(error) if isinstance(error, Crashed) else f"{type(error).__name__} ended it"
                log.error("%r was cut short: %s", attempt, cause)
                ended = outcome.interrupted(Fate.CRASHED, cause)
        finally:
            del self._running[attempt]
            self._lost.discard(attempt)
            self._news.set()
        self._consumer.settle(attempt, ended)

    def _on_revoked(self, consumer: str, key: bytes, number: int) -> None:
        attempts = [attempt for attempt in self._running.copy() if attempt.delivery.key == key]
        if not attempts:
            # The job is claimed but not yet begun, or has ended but is not yet settled.
            self.upkeep.check_in(0.1)
        for attempt in attempts:
            if not attempt.aborted:
                attempt.aborted = True
                self._soon(_stop, attempt)

    def _on_fenced(self, at: float) -> None:
        for attempt in self._running.copy():
            if attempt.claimed_at < at and attempt.stop and attempt not in self._lost:
                self._lost.add(attempt)
                self._soon(_stop, attempt)

    async def _cut_short(self, working: asyncio.Task[None]) -> None:
        """Settle what has ended, and stop the rest with no outcome: leaving the fleet recovers those."""
        self.upkeep.set_leaving(True)
        own = [working, *filter(None, [self._sleeper])]
        for task in own:
            task.cancel()
        await asyncio.wait(own)
        with contextlib.suppress(BrokerError):
            while self._consumer.unsettled:
                await self._app.store.arun(self._consumer.exchange(0, last=True))
        for attempt, task in self._running.items():
            if attempt.stop:
                attempt.stop()
            else:
                task.cancel()
        if self._running:
            await asyncio.wait(self._running.values(), timeout=1)
        for task in self._running.values():
            task.cancel()

    @contextlib.contextmanager
    def _keeping_up(self) -> Iterator[None]:
        """From a thread, so that a task that blocks the loop does not keep the worker from its commands."""
        ours, theirs = socket.socketpair()
        thread = threading.Thread(target=self._keep_up, args=(theirs,), name="shim-upkeep", daemon=True)
        thread.start()
        try:
            yield
        finally:
            with ours:
                ours.shutdown(socket.SHUT_RDWR)
            thread.join(5)

    def _keep_up(self, until: socket.socket) -> None:
        # If this thread took one, a blocked main thread would not hear of it.
        signal.pthread_sigmask(signal.SIG_BLOCK, fork.STOPS)
        try:
            with until:
                while True:
                    wait = self.upkeep.step()
                    with selectors.PollSelector() as selector:
                        selector.register(until, selectors.EVENT_READ)
                        if self.upkeep.control.subscription:
                            selector.register(self.upkeep.control.subscription, selectors.EVENT_READ)
                        if any(key.fileobj is until for key, _ in selector.select(wait)):
                            return
        except Exception as error:
            self._soon(self._halt, error)


def _stop(attempt: Attempt) -> None:
    if attempt.stop:
        attempt.stop()
