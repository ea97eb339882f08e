"""`app.native`: the core app beneath a Celery app."""

from collections.abc import Iterable
from typing import Any, TypeVar

from shim.core.interface.queue import GATHER, App, Call, Job, Task, check_text, require_call, several
from shim.interop import redis_url
from shim.interop.typed.guest import CeleryGuest
from shim.interop.typed.native_task import AsyncCeleryCalls, CeleryCalls, SyncCeleryCalls
from shim.interop.typed.protocols import TaskLibrary
from shim.interop.typed.twin import Declare, declare_twin

R = TypeVar("R")


class NativeApp(App):
    task_classes = SyncCeleryCalls, AsyncCeleryCalls
    guest: CeleryGuest

    def __init__(self, app: Any, declare: Declare, library: TaskLibrary) -> None:
        """`app` is compat's or Celery's."""
        super().__init__(redis_url.core_location(app.conf))
        self.guest, self._declare = CeleryGuest(app), declare
        self.guest.library = library

    def on_declared(self, task: Task[..., Any]) -> None:
        assert isinstance(task, CeleryCalls)
        task.signature.task = task
        if task.name != GATHER:
            task.twin = declare_twin(task, self._declare)

    async def enqueue_many(self, calls: Iterable[Call[R]]) -> list[Job[R]]:
        listed = _checked(calls)
        if all(map(self.guest.leaves_to_core, listed)):
            return await super().enqueue_many(listed)
        return await self.guest.send_many(listed)

    def enqueue_many_sync(self, calls: Iterable[Call[R]]) -> list[Job[R]]:
        listed = _checked(calls)
        if all(map(self.guest.leaves_to_core, listed)):
            return super().enqueue_many_sync(listed)
        return self.guest.send_many_sync(listed)

    def job(self, id: str, task: Any = None) -> Job[Any]:
        from shim.interop.typed.found_job import FoundJob

        app, id = self.guest.app, check_text(id, "A job id")
        if isinstance(task, Task):
            return FoundJob(app, id, None, task.signature.result)
        return FoundJob(app, id, task, None)


def _checked(calls: Iterable[Call[R]]) -> list[Call[R]]:
    listed = list(several(calls))
    for call in listed:
        require_call(call)
    return listed
