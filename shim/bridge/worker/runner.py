"""Runs Celery calls with Celery's own tracer, and so with the app's own result backend."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from celery import Task
from celery.app import trace
from celery.utils.nodenames import default_nodename
from celery.utils.time import rate

from shim.bridge.worker.call import LEFT_TO_STANDALONE, BridgedCall
from shim.bridge.worker.coroutines import block_when_traced
from shim.bridge.worker.results import WAIT, BackendWait
from shim.core.interface.queue import Outcome, outcome
from shim.interop.as_native import celery_task
from shim.interop.runner import CeleryRunner
from shim.interop.task_options import register_aliases

if TYPE_CHECKING:
    from shim.bridge.protocols import BridgedApp
    from shim.bridge.worker.connections import SharedClients
    from shim.bridge.worker.turns import ShimTurns
    from shim.core.interface.queue import Delivery
    from shim.core.interface.runner import Attempt


class StandaloneOnly:
    """The runner of the kinds of job that only a standalone worker can finish."""

    async def run(self, attempt: Attempt) -> Outcome:
        return LEFT_TO_STANDALONE


class BridgedRunner(CeleryRunner[BridgedCall]):
    app: BridgedApp
    turns: ShimTurns | None = None
    """A worker that has a single slot sets it."""
    shared_clients: SharedClients | None = None
    """A worker whose slots share a process sets it."""
    awaits_bodies = False
    """Set on the asyncio pool. On the others, an application may run its coroutines in its own way."""

    def __init__(self, app: BridgedApp) -> None:
        super().__init__(app, default_nodename(None))

    def prepare(self) -> None:
        """A tracer notes the id of its process, so each child builds its own."""
        register_aliases(self.app)  # Celery only logs an error in a receiver of `worker_init`.
        self.check_retention()
        _ = self.accept, self._unknown

    def stand_in(self, name: str, body: Callable[..., object] | None = None) -> Task:
        """A task outside the registry, with the app's default options and none of its base class's code."""
        options = {"name": name, "run": staticmethod(body) if body else None}
        task = type("StandIn", (Task,), options)()
        task.ignore_result = getattr(self.app.tasks.get(name), "ignore_result", None)
        task.bind(self.app)
        return task

    @cached_property
    def _unknown(self) -> Task:
        return self.stand_in("unknown")

    def tracer(self, task: Task) -> Callable[..., trace.trace_ok_t]:
        if task.__trace__ is None:
            if self.awaits_bodies:
                block_when_traced(task)
            task.__trace__ = trace.build_tracer(task.name, task, hostname=self.hostname, app=self.app)
        tracer: Callable[..., trace.trace_ok_t] = task.__trace__
        return tracer

    def read(self, delivery: Delivery, *, with_task: bool = True) -> BridgedCall:
        task = self.app.tasks.get(delivery.name) if with_task else None
        is_known = with_task and celery_task(self.app, delivery.name) is not None
        return BridgedCall(self, delivery, task or self._unknown, is_known)

    def per_second(self, rate_limit: str | float) -> float:
        return float(rate(rate_limit))

    async def run(self, attempt: Attempt) -> Outcome | None:
        if attempt.delivery.member_of:  # Celery's tracer cannot arrive at a standalone chord's barrier.
            return LEFT_TO_STANDALONE
        if self.turns is None:
            return await self._run_patiently(attempt)
        with self.turns.turn(attempt.delivery.queue, attempt.consumer.rpartition("/")[0]) as is_ours:
            return await self._run_patiently(attempt) if is_ours else outcome.unclaimed()

    async def _run_patiently(self, attempt: Attempt) -> Outcome | None:
        token = WAIT.set(BackendWait(attempt.delivery.id))
        try:
            return await super().run(attempt)
        finally:
            WAIT.reset(token)
