"""A Celery app, as the core app beneath it sees it."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from shim.core.interface.queue import Call, Delivery, Effect, Job, TaskContext
from shim.interop.as_native import celery_task
from shim.interop.typed.protocols import SendingApp, TaskLibrary
from shim.interop.typed.steps import is_by_name, is_native

if TYPE_CHECKING:
    from shim.interop.typed.observer import TaskSignals


class CeleryGuest:
    """A call or workflow with a Celery task in it is sent as Celery's. Any other is left to the core."""

    library: TaskLibrary
    """Only the guest of `app.native` has it."""

    def __init__(self, app: SendingApp) -> None:
        self.app = app

    def leaves_to_core(self, call: Call[Any]) -> bool:
        """Eager mode cannot run a task that is known only by its name, so that is sent, as by `send_task`."""
        return is_native(call) and (not self.app.conf.task_always_eager or is_by_name(call))

    async def send(self, call: Call[Any]) -> Job[Any]:
        if self.leaves_to_core(call):
            return await self.app.native.producer.send(call)
        return (await self.send_many([call]))[0]

    def send_sync(self, call: Call[Any]) -> Job[Any]:
        if self.leaves_to_core(call):
            return self.app.native.producer.send_sync(call)
        return self.send_many_sync([call])[0]

    async def send_many(self, calls: Sequence[Call[Any]]) -> list[Job[Any]]:
        """Routers, signals, an overridden `apply_async` and Celery's broker block, so they get a thread."""
        return await asyncio.to_thread(self._send, calls, self._lineage())

    def send_many_sync(self, calls: Sequence[Call[Any]]) -> list[Job[Any]]:
        return self._send(calls, {})

    def _send(self, calls: Sequence[Call[Any]], lineage: dict[str, Any]) -> list[Job[Any]]:
        from shim.interop.typed import eager, send

        if self.app.conf.task_always_eager:
            return [
                self.send_sync(call) if self.leaves_to_core(call) else eager.run(self.app, call)
                for call in calls
            ]
        return send.send_all(self.app, calls, lineage)

    def _lineage(self) -> dict[str, Any]:
        """Celery keeps the running task for each thread, so the sending thread would not know it."""
        if not (parent := self.app.current_worker_task):
            return {}
        return {"root_id": parent.request.root_id or parent.request.id, "parent_id": parent.request.id}

    def observer(self, attempt: TaskContext) -> "TaskSignals | None":
        from shim.interop.typed.observer import TaskSignals

        twin, running = self.app.tasks.get(attempt.name), self.app.current_worker_task
        # In `apply` and eager mode the twin's own tracer has done all this.
        if twin is None or (attempt.is_inline and running and running.request.id == attempt.id):
            return None
        return TaskSignals(twin, attempt, self.library)

    def has_task(self, name: str) -> bool:
        return celery_task(self.app, name) is not None

    def take_over(self, context: TaskContext, delivery: Delivery, waiters: bytes) -> Effect:
        from shim.interop.as_celery import call_for

        return call_for(self.app, context, delivery, waiters)
