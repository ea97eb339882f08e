"""Sends native calls: through middleware, in batches, and joining async sends that overlap."""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from shim.core import transitions, workflow
from shim.core.effects import Effect
from shim.core.errors import BrokerError
from shim.core.job import Job
from shim.core.middleware import Outgoing
from shim.core.store import Steps
from shim.core.transitions import BATCH, Encoded
from shim.core.workflow import Call, Planned

if TYPE_CHECKING:
    from shim.core.app import App

_Waiting = list[tuple[Encoded, "asyncio.Future[None]"]]


class Producer:
    def __init__(self, app: "App") -> None:
        self._app = app
        # For each event loop with a send in flight, the sends that wait to go together after it.
        self._waiting: dict[asyncio.AbstractEventLoop, _Waiting] = {}
        self._flushing: set[asyncio.Task[None]] = set()

    def send_sync(self, call: Call[Any], *guards: Effect) -> Job[Any]:
        plan = workflow.plan(call, self._app)
        with self._outgoing([plan]) as (effects,):
            self._app.store.run(transitions.enqueue([*guards, *effects]))
        return self._job(call, plan)

    async def send(self, call: Call[Any]) -> Job[Any]:
        plan = workflow.plan(call, self._app)
        with self._outgoing([plan]) as (effects,):
            if len(effects) == 1:
                await self._join(effects[0].encode())
            else:
                await self._app.store.arun(transitions.enqueue(effects))
        return self._job(call, plan)

    def send_many(self, calls: Iterable[Call[Any]]) -> Steps[list[Job[Any]]]:
        """Nothing is sent until every call is known to be good. Each workflow is sent whole or not at all."""
        calls = list(calls)
        plans = [workflow.plan(call, self._app) for call in calls]
        with self._outgoing(plans) as groups:
            encoded = [[effect.encode() for effect in effects] for effects in groups]
            singles: list[Encoded] = []
            for effects, lines in zip(groups, encoded, strict=True):
                if len(lines) == 1:
                    singles += lines
                else:
                    yield from transitions.enqueue_each(singles)
                    yield from transitions.enqueue(effects)
                    singles = []
            yield from transitions.enqueue_each(singles)
        return [self._job(call, plan) for call, plan in zip(calls, plans, strict=True)]

    def _job(self, call: Call[Any], plan: list[Planned]) -> Job[Any]:
        earlier = [planned.id for planned in plan[:0:-1]] if len(plan) > 1 else ()
        return Job(self._app.store, plan[0].id, workflow.converter(call), earlier)

    def _outgoing(
        self, plans: list[list[Planned]]
    ) -> contextlib.AbstractContextManager[list[Sequence[Effect]]]:
        """Each plan's effects, within the middleware."""
        if self._app.middleware:
            return self._through_middleware(plans)
        return contextlib.nullcontext(
            [
                plan[0].effects() if len(plan) == 1 else [e for job in plan for e in job.effects()]
                for plan in plans
            ]
        )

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
            yield [[effect for job in plan for effect in job.effects(next(headers))] for plan in plans]

    async def _join(self, put: Encoded) -> None:
        loop = asyncio.get_running_loop()
        if (waiting := self._waiting.get(loop)) is not None:
            sent: asyncio.Future[None] = loop.create_future()
            waiting.append((put, sent))
            return await sent
        waiting = self._waiting[loop] = []
        try:
            await self._app.store.arun(transitions.enqueue_each((put,)))
        except BrokerError as error:
            _settle(waiting, error)
            raise
        finally:
            if waiting:
                # In a task of its own, so that no caller's cancellation takes the others' jobs with it.
                flushing = loop.create_task(self._flush(loop, waiting))
                self._flushing.add(flushing)
                flushing.add_done_callback(self._flushing.discard)
            else:
                del self._waiting[loop]

    async def _flush(self, loop: asyncio.AbstractEventLoop, waiting: _Waiting) -> None:
        try:
            while waiting:
                batch = waiting[:BATCH]
                await self._app.store.arun(
                    transitions.enqueue_each([put for put, sent in batch if not sent.done()])
                )
                del waiting[: len(batch)]
                _settle(batch, None)
        except Exception as error:
            _settle(waiting, error)
        finally:
            del self._waiting[loop]
            for _, sent in waiting:
                sent.cancel()


def _settle(batch: _Waiting, error: Exception | None) -> None:
    for _, sent in batch:
        if sent.done():
            continue
        if error:
            sent.set_exception(type(error)(*error.args))
        else:
            sent.set_result(None)
    batch.clear()
