"""Sends native calls: through middleware, in batches, and joining async sends that overlap."""

import asyncio
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from shim.core.api import workflow
from shim.core.api.job import Job
from shim.core.api.middleware import Outgoing
from shim.core.api.workflow import Call, Planned
from shim.core.errors import BrokerError
from shim.core.model.effects import Effect, pre_encoded
from shim.core.ops import transitions
from shim.core.ops.transitions import BATCH, Encoded, Joins
from shim.core.redis.store import Steps

if TYPE_CHECKING:
    from shim.core.api.app import App

_Waiting = list[tuple[Encoded, "asyncio.Future[Joins]"]]


class Producer:
    def __init__(self, app: "App") -> None:
        self._app = app
        # While an event loop has a send in flight, its other sends wait here to go together.
        self._waiting: dict[asyncio.AbstractEventLoop, _Waiting] = {}
        self._flushing: set[asyncio.Task[None]] = set()
        self._reading: dict[asyncio.AbstractEventLoop, asyncio.Event] = {}

    def send_sync(self, call: Call[Any], *guards: Effect) -> Job[Any]:
        self._learn_sync(call)
        plan, joins = workflow.plan(call, self._app), Joins()
        with self._outgoing([plan]) as (effects,):
            self._app.store.run(transitions.enqueue([*guards, *effects], joins))
        return self.job(call, plan, joins)

    async def send(self, call: Call[Any]) -> Job[Any]:
        if call.by_name:
            await self._learn(call.by_name)
        plan, joins = workflow.plan(call, self._app), Joins()
        with self._outgoing([plan]) as (effects,):
            if len(effects) == 1:
                joins = await self._join(effects[0].encode())
            else:
                await self._app.store.arun(transitions.enqueue(effects, joins))
        return self.job(call, plan, joins)

    def send_many(self, calls: Iterable[Call[Any]]) -> Steps[list[Job[Any]]]:
        """Nothing is sent until every call is known to be good. Each workflow is sent whole or not at all."""
        jobs: list[Job[Any]] = []
        # Only the encoded form is kept, since a large batch of live objects keeps the collector busy.
        singles: list[Encoded] = []
        workflows: list[tuple[int, Sequence[Effect]]] = []

        def add(effects: Sequence[Effect]) -> None:
            if len(effects) == 1:
                singles.append(effects[0].encode())
            else:
                workflows.append((len(singles), pre_encoded(effects)))

        for_middleware, joins = [], Joins()
        for call in workflow.several(calls):
            if names := getattr(call, "by_name", None):
                yield from self._app.published.refresh(names)
            plan = workflow.plan(call, self._app)
            jobs.append(self.job(call, plan))
            if self._app.middleware:
                for_middleware.append(plan)
            else:
                add(_effects(plan))
        with self._outgoing(for_middleware) as groups:
            for effects in groups:
                add(effects)
            sent = 0
            for position, effects in workflows:
                yield from transitions.enqueue_each(singles[sent:position], joins)
                yield from transitions.enqueue(effects, joins)
                sent = position
            yield from transitions.enqueue_each(singles[sent:], joins)
        return [job._as(joins[job.id]) if job.id in joins else job for job in jobs] if joins else jobs

    @contextlib.contextmanager
    def prepared(self, call: Call[Any]) -> Iterator[tuple[list[Planned], Sequence[Effect]]]:
        """For a caller that applies the effects itself. The block is within the middleware.

        It never waits for Redis, so a call by name has only the profile that was last read.
        """
        plan = workflow.plan(call, self._app)
        with self._outgoing([plan]) as (effects,):
            yield plan, effects

    def job(self, call: Call[Any], plan: list[Planned], joins: Joins | None = None) -> Job[Any]:
        job: Job[Any] = Job(self._app.store, plan[0].id, workflow.converter(call), plan[0].earlier)
        return job._as(joins[job.id]) if joins and job.id in joins else job

    def _learn_sync(self, call: Call[Any]) -> None:
        if call.by_name and not all(map(self._app.published.is_fresh, call.by_name)):
            self._app.store.run(self._app.published.refresh(call.by_name))

    async def _learn(self, names: frozenset[str]) -> None:
        """Sends that overlap wait for one read, and so keep their order."""
        loop, published = asyncio.get_running_loop(), self._app.published
        if reading := self._reading.get(loop):
            await reading.wait()
        if all(map(published.is_fresh, names)):
            return
        reading = self._reading.setdefault(loop, asyncio.Event())
        try:
            await self._app.store.arun(published.refresh(names))
        finally:
            if self._reading.get(loop) is reading:
                del self._reading[loop]
            reading.set()

    def _outgoing(self, plans: Iterable[list[Planned]]) -> AbstractContextManager[Iterable[Sequence[Effect]]]:
        """Each plan's effects, within the middleware."""
        if self._app.middleware:
            return self._through_middleware(list(plans))
        return contextlib.nullcontext(map(_effects, plans))

    @contextlib.contextmanager
    def _through_middleware(self, plans: list[list[Planned]]) -> Any:
        jobs = [
            Outgoing(job_id, step.task.name, step.task.settings.queue, step.args, step.kwargs, {})
            for plan in plans
            for job_id, step, *_ in plan
        ]
        headers = (job.headers for job in jobs)
        with contextlib.ExitStack() as stack:
            for middleware in self._app.middleware:
                stack.enter_context(middleware.enqueue(list(jobs)))
            yield [
                _protected(plan, [effect for job in plan for effect in job.effects(next(headers))])
                for plan in plans
            ]

    async def _join(self, put: Encoded) -> Joins:
        loop = asyncio.get_running_loop()
        if (waiting := self._waiting.get(loop)) is not None:
            sent: asyncio.Future[Joins] = loop.create_future()
            waiting.append((put, sent))
            return await sent
        waiting = self._waiting[loop] = []
        joins = Joins()
        try:
            await self._app.store.arun(transitions.enqueue_each((put,), joins))
            return joins
        except BrokerError as error:
            _settle(waiting, error)
            raise
        finally:
            if waiting:
                # The flush has its own task, so that no caller's cancellation takes the others' jobs with it.
                flushing = loop.create_task(self._flush(loop, waiting))
                self._flushing.add(flushing)
                flushing.add_done_callback(self._flushing.discard)
            else:
                del self._waiting[loop]

    async def _flush(self, loop: asyncio.AbstractEventLoop, waiting: _Waiting) -> None:
        try:
            while waiting:
                batch, joins = waiting[:BATCH], Joins()
                await self._app.store.arun(
                    transitions.enqueue_each([put for put, sent in batch if not sent.done()], joins)
                )
                del waiting[: len(batch)]
                _settle(batch, joins)
        except Exception as error:
            _settle(waiting, error)
        finally:
            del self._waiting[loop]
            for _, sent in waiting:
                sent.cancel()


def _effects(plan: list[Planned]) -> Sequence[Effect]:
    effects = plan[0].effects() if len(plan) == 1 else [effect for job in plan for effect in job.effects()]
    return _protected(plan, effects)


def _protected(plan: list[Planned], effects: Sequence[Effect]) -> Sequence[Effect]:
    last = plan[0]
    return last.idempotency.protect([last.id], effects) if last.idempotency else effects


def _settle(batch: _Waiting, answer: Exception | Joins) -> None:
    for _, sent in batch:
        if sent.done():
            continue
        if isinstance(answer, Exception):
            sent.set_exception(type(answer)(*answer.args))
        else:
            sent.set_result(answer)
    batch.clear()
