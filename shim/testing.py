"""Test code that enqueues, with no Redis. pytest loads the `shim_queue` fixture from here."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

import pytest

from shim.core.interface.queue import App, Middleware, Outgoing, Store, queries, selection, transitions
from shim.core.interface.redis import Address


class MemoryQueue(Middleware):
    """While entered, the app uses an empty `memory://` engine in place of its Redis."""

    def __init__(self, app: App) -> None:
        self.app = app
        self.enqueued: list[Outgoing] = []
        """Every job that was sent, in order."""

    def __enter__(self) -> "MemoryQueue":
        # A compat app's has none until its first use, and may have no URL to make one from.
        self._real_store = vars(self.app).get("store")
        self.app.store = Store(Address("memory://"), self.app.namespace)
        self.app.use(self)
        return self

    def __exit__(self, *_: object) -> None:
        from shim.core.interface.embedded import embedded

        embedded.engine(self.app.store.address).close()
        self.app.middleware.remove(self)
        if self._real_store:
            self.app.store = self._real_store
        else:
            del self.app.store

    @contextlib.contextmanager
    def enqueue(self, jobs: list[Outgoing]) -> Iterator[None]:
        yield
        self.enqueued += jobs

    async def run(self, *, scheduled: bool = False) -> None:
        """Run what is ready, and all that it leads to. Retries skip their backoff, and no rate applies.

        With `scheduled`, the jobs that are now waiting for their time run too.
        """
        from shim.core.interface.aio import AsyncWorker, ThreadsOnlyHost, WorkerSettings

        hastened = await self._hasten(everything=scheduled)
        hurrying = asyncio.create_task(self._hurry_retries())
        declared = {task: task.settings for task in self.app.tasks.values()}
        for task, options in declared.items():
            task.settings = replace(options, rate=None, total_rate=None)
        try:
            while queues := hastened | await self._ready_queues():
                settings = WorkerSettings([*map(selection.exact, sorted(queues))], burst=True, cron=False)
                await AsyncWorker(self.app, settings, ThreadsOnlyHost).run()
                hastened = await self._hasten()
        finally:
            hurrying.cancel()
            for task, options in declared.items():
                task.settings = options

    def run_sync(self, *, scheduled: bool = False) -> None:
        asyncio.run(self.run(scheduled=scheduled))

    async def _ready_queues(self) -> set[str]:
        sizes = await self.app.queue_sizes()
        return {queue for queue, size in sizes.items() if size.ready and not size.paused}

    async def _hasten(self, everything: bool = False) -> set[str]:
        """Make retries due now. Returns the queues of the scheduled jobs that are due."""
        store = self.app.store
        now, waiting = await store.arun(queries.now()), await store.arun(queries.scheduled(count=10_000))
        chosen = [job for job in waiting if everything or job.attempt > 1 or job.due <= now]
        await store.arun(transitions.make_due([job.key for job in chosen]))
        return {job.queue for job in chosen}

    async def _hurry_retries(self) -> None:
        while True:
            await asyncio.sleep(0.02)
            await self._hasten()


@pytest.fixture
def shim_queue() -> Iterator[Callable[[App], MemoryQueue]]:
    """`queue = shim_queue(app)` moves the app onto `memory://` until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda app: stack.enter_context(MemoryQueue(app))
