"""A worker for tests. It never waits for a time, so it also works while the clock stands still."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING

from shim.core.api.cron import Ticker
from shim.core.ops import agenda, leases
from shim.core.worker import lifespan
from shim.core.worker.aio.host import ThreadsOnlyHost
from shim.core.worker.aio.worker import CONCURRENCY
from shim.core.worker.attempt import Attempt
from shim.core.worker.consumer import Consumer
from shim.core.worker.execute import execute
from shim.core.worker.settings import WorkerSettings
from shim.core.worker.upkeep import Upkeep

if TYPE_CHECKING:
    from shim.core.api.app import App

# It has no keeper, so its lease must outlast any move of the clock.
_LEASE = 10 * 365 * 86400.0
_LOOK_EVERY = 0.02


class _Host(ThreadsOnlyHost):
    """Only a pool can enforce these limits, and a test must still be able to run their tasks."""

    def hard_limit(self, seconds: float | None) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def soft_limit(
        self, seconds: float | None, error: Callable[[], BaseException]
    ) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


class Stepper:
    """It serves every queue. Make it inside its event loop."""

    def __init__(self, app: "App") -> None:
        self._app, self._host = app, _Host(app, CONCURRENCY)
        self._upkeep = upkeep = Upkeep(app, WorkerSettings(["*"], lease=_LEASE), lambda *_: None)
        self._consumer = Consumer(self._host, upkeep.id, upkeep.id, upkeep.queues, upkeep.lease)
        self._running: dict[asyncio.Task[None], Attempt] = {}
        self._tickers = [Ticker(app.tasks[name], schedule) for name, schedule in app.schedules.items()]

    @contextlib.asynccontextmanager
    async def joined(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._host.close)
            for middleware in self._app.middleware:
                stack.callback(middleware.flush)
            self._upkeep.register()
            stack.callback(self._upkeep.leave)
            context = lifespan.context_of(self._app.lifespan_function)
            is_async = hasattr(context, "__aenter__")
            self._host.resources = (
                await stack.enter_async_context(context) if is_async else stack.enter_context(context)
            )
            self._host.belong_to(*filter(None, [asyncio.current_task()]))
            stack.callback(lambda: [task.cancel() for task in self._running])
            yield
            await self._app.store.arun(self._consumer.exchange(0, last=True))

    async def drain(self, before_claim: Callable[[], Awaitable[None]] | None = None) -> None:
        """Run all that may start now, and all that it leads to."""
        consumer, store = self._consumer, self._app.store
        while True:
            is_idle = not self._running and not consumer.unsettled
            if before_claim:
                await before_claim()
            claimed = await store.arun(consumer.exchange(CONCURRENCY - len(self._running)))
            for attempt in claimed:
                self._running[asyncio.create_task(self._attend(attempt))] = attempt
            if self._running:
                await self._wait()
            elif is_idle and not consumer.unsettled and consumer.due_in != 0:
                return

    async def _attend(self, attempt: Attempt) -> None:
        self._consumer.settle(attempt, await execute(attempt))

    async def _wait(self) -> None:
        done, _ = await asyncio.wait(self._running, timeout=_LOOK_EVERY, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            del self._running[task]
            task.result()
        if not done:
            revoked = {
                key for _, key, _ in (await self._app.store.arun(leases.standing(self._upkeep.id))).stops
            }
            for attempt in self._running.values():
                if attempt.delivery.key in revoked and not attempt.aborted:
                    attempt.aborted = True
                    if attempt.stop:
                        attempt.stop()

    def fire_cron(self, now: float) -> list[float]:
        """Enqueue the cron tasks that are due. Gives the time of each one's next tick."""
        return [now + ticker.fire_if_due(now) for ticker in self._tickers]

    async def next_due(self) -> float:
        rules = self._app.rules().items()
        with_rates = {name for name, rule in rules if rule.total_rate.starts or rule.worker_rate.starts}
        return await self._app.store.arun(agenda.next_due(with_rates))
