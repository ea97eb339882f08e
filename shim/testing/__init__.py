"""Test code that enqueues, with no Redis. pytest loads the `shim_queue` fixture from here."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING

import pytest

from shim.core.errors import ConfigError
from shim.core.interface.queue import (
    App,
    Duration,
    Middleware,
    Outgoing,
    Rate,
    Store,
    queries,
    seconds,
    transitions,
)
from shim.core.interface.redis import Address
from shim.testing import clock

if TYPE_CHECKING:
    from shim.compat import Celery
    from shim.core.interface.aio import Stepper
    from shim.testing.compat_app import CompatApp

# Redis counts in milliseconds, so the clock goes this far past a time to be sure of reaching it.
_MARGIN = 0.001


class MemoryQueue(Middleware):
    """While entered, the app uses an empty `memory://` engine in place of its Redis."""

    def __init__(self, app: "App | Celery") -> None:
        native = app if isinstance(app, App) else getattr(app, "native", None)
        if not isinstance(native, App):
            raise ConfigError(f"shim_queue takes a shim.App or a shim.compat.Celery, not {app!r}.")
        self.app: App = native
        self.enqueued: list[Outgoing] = []
        """Every job that was sent, in order."""
        self._compat: CompatApp | None = None
        self._stack = contextlib.ExitStack()
        if native.guest:
            from shim.testing import compat_app

            self._compat = compat_app.of(native, self.enqueued, is_required=app is not native)

    def __enter__(self) -> "MemoryQueue":
        from shim.core.interface.embedded import embedded

        with contextlib.ExitStack() as stack:
            store = Store(Address("memory://"), self.app.namespace)
            stack.enter_context(_replaced(self.app, "store", store))
            stack.callback(lambda: embedded.engine(store.address).close())
            self.app.use(self)
            stack.callback(self.app.middleware.remove, self)
            if self._compat:
                stack.enter_context(self._compat.in_memory())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @contextlib.contextmanager
    def enqueue(self, jobs: list[Outgoing]) -> Iterator[None]:
        yield
        self.enqueued += jobs

    async def run(self, *, scheduled: bool = False) -> None:
        """Run what is ready, and all that it leads to. Retries skip their backoff, and no rate applies.

        With `scheduled`, the jobs that are now waiting for their time run too.
        """
        from shim.core.interface.aio import agenda

        store, declared, no_rate = self.app.store, self.app.rules, Rate()
        # An ordered task's job reaches the schedule only in its turn, so each round looks for these again.
        wanted = await store.arun(agenda.stored_keys()) if scheduled else set()

        async def hasten() -> None:
            waiting = await store.arun(queries.scheduled(count=10_000))
            chosen = [
                job.key
                for job in waiting
                if job.deferred_since is None
                and (job.key in wanted or job.attempt > 1 or (self._compat and self._compat.is_retry(job)))
            ]
            await store.arun(transitions.make_due(chosen))

        def without_rates() -> object:
            rates = {"rate": no_rate, "total_rate": no_rate, "worker_rate": no_rate}
            return {name: rule._replace(**rates) for name, rule in declared().items()}  # type: ignore[arg-type]

        with _replaced(self.app, "rules", without_rates):
            async with self._worker() as worker:
                await worker.drain(hasten)

    def run_sync(self, *, scheduled: bool = False) -> None:
        asyncio.run(self.run(scheduled=scheduled))

    async def advance(self, duration: Duration) -> None:
        """Move the process's clock, and run each job at its time. Backoff, rates and schedules all apply."""
        end = time.time() + seconds(duration, "The time to advance")
        async with self._worker() as worker:
            while True:
                now = time.time()
                ticks = [*worker.fire_cron(now), *(self._compat.fire_beat() if self._compat else ())]
                await worker.drain()
                if now >= end:
                    return
                due = min(end, await worker.next_due() + _MARGIN, *(tick + _MARGIN for tick in ticks))
                clock.move(max(due - time.time(), 0) + 1e-6, self._stack)

    def advance_sync(self, duration: Duration) -> None:
        asyncio.run(self.advance(duration))

    @contextlib.asynccontextmanager
    async def _worker(self) -> AsyncIterator["Stepper"]:
        from shim.core.interface.aio import Stepper

        if self._compat:
            self._compat.prepare()
        with clock.running_loop_unfrozen():
            worker = Stepper(self.app)
            async with worker.joined():
                yield worker


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """It does not read the attribute, since a compat app may have no URL to make its store from."""
    own = vars(owner)
    before = {name: own[name]} if name in own else {}
    own[name] = value
    try:
        yield
    finally:
        del own[name]
        own.update(before)


@pytest.fixture
def shim_queue() -> Iterator[Callable[["App | Celery"], MemoryQueue]]:
    """`queue = shim_queue(app)` moves the app onto `memory://` until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda app: stack.enter_context(MemoryQueue(app))
