"""A `Job` for calls that were sent as Celery's. It polls, which works on every backend and on both sides."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from uuid import uuid4

from shim.core.errors import ConfigError, JobAborted, JobFailed, ResultTimeout
from shim.core.interface.queue import Duration, Job, Progress, Status, Store, queries, seconds
from shim.interop.progress import percent_of
from shim.interop.typed import celery_side
from shim.interop.typed.protocols import SendingApp, is_on_celery
from shim.interop.typed.sent import Sent, Shape, leaves, value_of

_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.25
_OUTAGE_PATIENCE = 30.0
_CELERYS_STATES = frozenset(
    {"PENDING", "RECEIVED", "STARTED", "RETRY", "SUCCESS", "FAILURE", "REVOKED", "REJECTED", "IGNORED"}
)


class JobById(Job[Any]):
    """A Celery call's id belongs to no one store, so the id alone tells jobs apart."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self.id == other.id

    __hash__ = Job.__hash__


class CeleryJob(JobById):
    """Each awaitable runs its twin's reads in a thread, and holds none while it waits."""

    def __init__(self, app: SendingApp, shape: Shape, steps: Sequence[Sent]) -> None:
        """`steps` has every call, each after those that it waits for."""
        self.id = shape.id if isinstance(shape, Sent) else str(uuid4())
        self._app, self._shape, self._steps = app, shape, steps
        self._last = list(leaves(shape))

    def _as(self, ids: Sequence[str]) -> Job[Any]:
        step_ids = ids[1:] or ids
        if len(step_ids) != len(self._steps):
            return self._app.native.job(ids[0])
        self.id = ids[0]
        for step, step_id in zip(self._steps, step_ids, strict=True):
            step.id, step.due = step_id, 0.0
        return self

    @cached_property
    def _queue(self) -> Store | None:
        """A Celery app that has not joined the bridge has no side on shim."""
        with suppress(AttributeError, ConfigError):
            return self._app.native.store
        return None

    def _on_shim(self, step: Sent) -> list[str]:
        return self._queue.run(queries.status(step.id)).states if self._queue else []

    def _ending(self) -> JobFailed | bool:
        """The first failure, or else whether the job has succeeded."""
        awaited = next((step for step in self._last if not step.read() or step.state != "SUCCESS"), None)
        if awaited is None:
            return True
        # A later step fails with an echo of the cause, such as `ChordError`, or never hears of it.
        for step in self._steps:
            if step is awaited or (step.is_kept and not step.read() and not awaited.has_ended):
                break
            if error := step.error(self.id):
                return error
        return awaited.error(self.id) or False

    async def status(self) -> Status:
        return await asyncio.to_thread(self.status_sync)

    def status_sync(self) -> Status:
        status = self._stored_status()
        if status not in (Status.QUEUED, Status.UNKNOWN) or not is_on_celery(self._app):
            return status
        last = self._last[0]
        if len(self._last) > 1 or self._on_shim(last):
            return status
        if len(self._steps) == 1 and time.time() < last.due:
            return Status.SCHEDULED
        return Status.RUNNING if celery_side.is_running(self._app, last.id) else self._stored_status()

    def _stored_status(self) -> Status:
        """It asks no worker, so a call on Celery's side may be running though this says that it is queued."""
        # The queue is read first, as a job leaves it only once its result is stored.
        last = self._shape if isinstance(self._shape, Sent) else None
        live = self._on_shim(last) if last and not last.has_ended else []
        if ending := self._ending():
            if isinstance(ending, JobFailed):
                return Status.ABORTED if isinstance(ending, JobAborted) else Status.FAILED
            return Status.SUCCEEDED
        if live:
            return Status(live[0])
        if not all(step.is_kept for step in self._last):
            return Status.BLOCKED if any(map(self._on_shim, self._steps)) else Status.UNKNOWN
        if not last or (last.state == "PENDING" and self._waits_for_a_step()):
            return Status.BLOCKED
        if last.state != "PENDING":
            return Status.SCHEDULED if last.state == "RETRY" else Status.RUNNING
        return Status.QUEUED if self._may_be_elsewhere() else Status.UNKNOWN

    def _waits_for_a_step(self) -> bool:
        earlier = (step for step in self._steps if step is not self._shape)
        return any(not step.read() if step.is_kept else self._on_shim(step) for step in earlier)

    def _may_be_elsewhere(self) -> bool:
        """Whether the job may be alive though shim's queue has none of its steps."""
        return is_on_celery(self._app) or len(self._steps) > 1 or self._steps[0].is_deferred

    async def abort(self) -> bool:
        return await asyncio.to_thread(self.abort_sync)

    def abort_sync(self) -> bool:
        live = {step: self._on_shim(step) for step in self._steps if not step.has_ended}
        if self._ending():
            return False
        if not any(live.values()):
            if is_on_celery(self._app):
                celery_side.require_worker(self._app, self._queue, self.id)
            elif not (self._may_be_elsewhere() and self._last[0].is_kept):
                return False
        unfinished = [step for step in live if not step.read()]
        self._app.control.revoke([step.id for step in reversed(unfinished)], terminate=True, signal="SIGKILL")
        for step in unfinished:
            if "running" not in live[step] and not step.read():
                step.end_as_revoked()
        return True

    async def result(self, timeout: Duration | None = None) -> Any:
        wait = _Wait(self, timeout)
        while (pause := await asyncio.to_thread(wait.look)) is not None:
            await asyncio.sleep(pause)
        return value_of(self._shape)

    def result_sync(self, timeout: Duration | None = None) -> Any:
        wait = _Wait(self, timeout)
        while (pause := wait.look()) is not None:
            time.sleep(pause)
        return value_of(self._shape)

    async def progress(self) -> AsyncIterator[Progress]:
        feed = _Feed(self)
        while not feed.ended:
            await asyncio.sleep(feed.pause)
            for report in await asyncio.to_thread(feed.read):
                yield report

    def progress_sync(self) -> Iterator[Progress]:
        feed = _Feed(self)
        while not feed.ended:
            time.sleep(feed.pause)
            yield from feed.read()


class _Wait:
    """The patience of one call of `result`."""

    def __init__(self, job: CeleryJob, timeout: Duration | None) -> None:
        for step in job._last:
            step.require_result()
        self._job, self._began = job, time.monotonic()
        self._patience = float("inf") if timeout is None else seconds(timeout, "timeout")
        self._answered_at: float | None = None

    def look(self) -> float | None:
        """How long to pause before the next look, or None once the job has succeeded."""
        now = time.monotonic()
        left = self._began + self._patience - now
        try:
            ending = self._job._ending()
        except Exception:  # Each backend has errors of its own for an outage.
            if self._answered_at is None or now - self._answered_at > _OUTAGE_PATIENCE or left <= 0:
                raise
            return min(_LONGEST_PAUSE, left)
        self._answered_at = now
        if isinstance(ending, JobFailed):
            raise ending
        if ending:
            return None
        if left <= 0:
            raise ResultTimeout(f"Job {self._job.id} has not ended after {self._patience:g} s.")
        return min(_FIRST_PAUSE + (now - self._began) / 4, _LONGEST_PAUSE, left)


class _Feed:
    """Turns the steps' latest `update_state` into reports, each once."""

    def __init__(self, job: CeleryJob) -> None:
        self._job = job
        self._seen: dict[str, Progress] = {}
        self.pause = 0.0
        self.ended = False

    def read(self) -> list[Progress]:
        job, self.pause = self._job, 0.05
        self.ended = job._stored_status() in (Status.SUCCEEDED, Status.FAILED, Status.ABORTED, Status.UNKNOWN)
        packed = (
            job._queue.run(queries.packed_progress([step.id for step in job._steps])) if job._queue else []
        )
        latest = {report.job_id: report for report in map(Progress.unpack, packed)}
        if is_on_celery(job._app):  # Real Celery's `update_state` tells only the result backend.
            for step in job._steps:
                if step.id not in latest and not step.read() and step.state not in _CELERYS_STATES:
                    meta = step.stored["result"]
                    latest[step.id] = Progress(step.id, step.name, percent_of(meta) or 0.0, step.state, meta)
        reports = [report for report in latest.values() if report != self._seen.get(report.job_id)]
        self._seen.update(latest)
        return reports
