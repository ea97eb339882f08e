"""Runs a native call or workflow in the caller's process, with no Redis.

Retries, hooks, middleware and rollbacks apply. Delays, limits and timeouts do not, as nothing here waits.
"""

import asyncio
import contextlib
import contextvars
import inspect
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from shim.core.api.context import CURRENT, TaskContext
from shim.core.loops import is_loop_running
from shim.core.model.delivery import Delivery, Fate
from shim.core.model.effects import Arrive, Effect, Envelope, Open, Put, Result
from shim.core.model.outcome import Outcome
from shim.core.worker import lifespan
from shim.core.worker.attempt import Attempt, Host
from shim.core.worker.native import rollback, runner
from shim.core.worker.pool.host import finish

if TYPE_CHECKING:
    from shim.core.api.app import App

T = TypeVar("T")


class InlineEnding(NamedTuple):
    result: bytes
    error: BaseException | None
    """What the first job that failed raised."""


def run_inline(app: "App", job_id: str, effects: Iterable[Effect]) -> InlineEnding:
    """Run the jobs that `effects` would enqueue, and say how the one with this id ended."""
    if not is_loop_running():
        return _Queue(app).run(job_id, effects)
    with ThreadPoolExecutor(1) as helper:  # This thread's loop is busy with our caller.
        return helper.submit(contextvars.copy_context().run, _Queue(app).run, job_id, effects).result()


class _Host:
    """The part of `Host` that a native job needs."""

    def __init__(self, app: "App", stack: contextlib.ExitStack) -> None:
        self.app = app
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)  # The caller's loop stays set.
        stack.callback(self._runner.close)
        self.resources = lifespan.enter(app.lifespan_function, stack, self.wait)

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return self._runner.get_loop().run_until_complete(coroutine)

    def is_cancelled(self) -> bool:
        return False

    def is_stopping(self) -> bool:
        return False

    async def call(self, function: Callable[..., Any], /, *args: Any) -> Any:
        value = function(*args)
        return self.wait(value) if inspect.iscoroutine(value) else value

    async def run_body(self, attempt: Attempt, body: Callable[[], Any], is_async: bool) -> Any:
        return await self.call(body)

    async def isolated(self, attempt: Attempt, work: Callable[..., Awaitable[T]], /, *args: Any) -> T:
        return await work(attempt, *args)


class _Attempt(Attempt):
    arrived: dict[str, bytes]
    is_inline = True
    save = TaskContext.save
    asave = TaskContext.asave

    def report(self, percent: float, message: str | None, data: Any = None) -> None:
        """Nobody can be watching."""

    async def inputs(self, barrier: str) -> dict[str, bytes]:
        return self.arrived


class _Queue:
    def __init__(self, app: "App") -> None:
        self._app = app
        self._ready: deque[Envelope] = deque()
        self._sizes: dict[str, int] = {}
        self._arrived: dict[str, dict[str, bytes]] = {}
        self._blocked: dict[str, Envelope] = {}
        self._results: dict[str, bytes] = {}
        self._error: BaseException | None = None

    def run(self, job_id: str, effects: Iterable[Effect]) -> InlineEnding:
        self._apply(effects)
        with contextlib.ExitStack() as stack:
            host = cast(Host, _Host(self._app, stack))
            while self._ready:
                job, number = replace(self._ready.popleft()), 1
                while (ended := self._attempt(host, job, number)).verb == "retry":
                    number += 1
                self._apply(ended.effects)
        return InlineEnding(self._results[job_id], self._error)

    def _apply(self, effects: Iterable[Effect]) -> None:
        for effect in effects:
            match effect:
                case Open(barrier, size):
                    self._sizes[barrier], self._arrived[barrier] = size, {}
                case Put(job) if job.waits_on and self._sizes[job.waits_on]:
                    self._blocked[job.waits_on] = job
                case Put(job):
                    self._ready.append(job)
                case Arrive(barrier, position, value):
                    self._arrived[barrier][position] = value
                    if len(self._arrived[barrier]) == self._sizes[barrier]:
                        self._ready.append(self._blocked.pop(barrier))
                case Result(job_id, value):
                    self._results[job_id] = value

    def _attempt(self, host: Host, job: Envelope, number: int) -> Outcome:
        now = time.time()
        delivery = Delivery(
            *(job.id.encode(), job.id, job.name, job.queue, job.priority, job.kind, job.payload),
            due=now,
            attempt=number,
            losses=0,
            fate=Fate.FRESH,
            detail="",
            deferred_since=None,
            expires_at=None,
            member_of=job.member_of,
            waits_on=job.waits_on,
        )
        attempt = _Attempt(host, delivery, "", 0, now)
        attempt.packed_state = job.saved
        attempt.arrived = self._arrived.get(job.waits_on or "", {})
        token = CURRENT.set(attempt)
        try:
            ended = finish(rollback.run(attempt) if job.kind == rollback.KIND else runner.run(attempt))
        finally:
            CURRENT.reset(token)
        assert ended
        job.saved = attempt.packed_state
        if isinstance(attempt.error, KeyboardInterrupt):
            raise attempt.error
        if ended.state == "failed":
            self._error = self._error or attempt.error
        return ended
