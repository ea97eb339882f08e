"""A `Job` made from an id, which may be that of a native job or of a Celery call."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from shim.core.interface.queue import Duration, Job, Progress, Status, queries
from shim.interop import messages
from shim.interop.as_celery import has_native_waiters
from shim.interop.summary import peek
from shim.interop.typed.job import CeleryJob, JobById
from shim.interop.typed.protocols import SendableTask, SendingApp, is_on_celery
from shim.interop.typed.sent import Sent


class FoundJob(JobById):
    def __init__(
        self, app: SendingApp, id: str, task: SendableTask | None, convert: Callable[[Any], Any] | None
    ) -> None:
        """`task` is the job's Celery task, if the caller named one."""
        super().__init__(app.native.store, id, convert)
        self._app, self._task = app, task

    def _find(self) -> Job[Any]:
        native: Job[Any] = Job(self._store, self.id, self._convert)
        live = [delivery for _, delivery in self._store.run(queries.deliveries(self.id))]
        if any(each.kind != messages.KIND or has_native_waiters(peek(each.payload)[0]) for each in live):
            return native
        if not live and self._store.run(queries.status(self.id)).result:
            return native
        task = self._task
        sent = Sent(self.id, task or self._app, not (task and task.ignore_result), self._convert)
        if live or sent.read() or sent.state != "PENDING" or (task and is_on_celery(self._app)):
            return CeleryJob(self._app, sent, [sent])
        return native

    async def status(self) -> Status:
        return await (await asyncio.to_thread(self._find)).status()

    def status_sync(self) -> Status:
        return self._find().status_sync()

    async def abort(self) -> bool:
        return await (await asyncio.to_thread(self._find)).abort()

    def abort_sync(self) -> bool:
        return self._find().abort_sync()

    async def result(self, timeout: Duration | None = None) -> Any:
        return await (await asyncio.to_thread(self._find)).result(timeout)

    def result_sync(self, timeout: Duration | None = None) -> Any:
        return self._find().result_sync(timeout)

    def _find_reporter(self) -> Job[Any]:
        """In standalone mode a Celery task reports to the core's feed, which needs no polling."""
        return self._find() if is_on_celery(self._app) else Job(self._store, self.id)

    async def progress(self) -> AsyncIterator[Progress]:
        async for report in (await asyncio.to_thread(self._find_reporter)).progress():
            yield report

    def progress_sync(self) -> Iterator[Progress]:
        return self._find_reporter().progress_sync()
