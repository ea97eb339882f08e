"""The `Job` of a call that is in the outbox, which asks the table for as long as Redis may not have it."""

import asyncio
import time
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import suppress
from typing import Any, Self, TypeVar

from shim.contrib.outbox.marks import mark_of
from shim.contrib.outbox.rows import Row, Table
from shim.core.errors import BrokerError, JobAborted, JobFailed, ResultTimeout
from shim.core.interface.queue import (
    App,
    Duration,
    Job,
    Joins,
    Progress,
    Status,
    seconds,
    transfer,
    transitions,
)

R = TypeVar("R", covariant=True)

_PAUSE = 0.25
_ABORT_MARK_LIFE = 86400.0


class OutboxJob(Job[R]):
    def __init__(self, app: App, table: Table, token: str, id: str, sent: Job[R] | None) -> None:
        """`sent` is the job as it will be once it is sent. An eager call has none until it has run."""
        self.id, self._app, self._table, self._token, self._sent = id, app, table, token, sent
        self.may_wait = False
        """Whether its transaction has committed, and this process has not seen it sent."""
        self._is_aborted = False

    def follow(self, sent: Job[R]) -> None:
        self._sent = sent

    def note_sent(self, joins: Joins) -> None:
        """The call may have become part of an earlier job."""
        if self._sent and (ids := joins.get(self.id)):
            self._sent, self.id = self._sent._as(ids), ids[0]
        self.may_wait = False

    def __await__(self) -> Generator[Any, None, Self]:
        """Beside an async session it is natural to await `add`, though there is no need."""
        yield from ()
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self.id == other.id

    __hash__ = Job.__hash__

    @property
    def _job(self) -> Job[R]:
        if self._is_aborted:
            raise JobAborted(self.id, "JobAborted", "The job was aborted in the outbox.")
        if self._sent is None:
            raise ResultTimeout(f"Job {self.id} has not run, since its transaction has not committed.")
        return self._sent

    def _row(self) -> Row | None:
        """Its row, if that has not been sent."""
        if not self.may_wait or not self._token:
            return None
        with self._table.open() as table:
            row = next(iter(table.with_tokens([self._token])), None) if table else None
        if row and row.reason:
            return row
        with suppress(BrokerError):
            joins = self._app.store.run(transitions.joins_behind(mark_of(self._token)))
            if joins is not None or not row:
                self.note_sent(joins or {})
                return None
        return row

    async def _arow(self) -> Row | None:
        return await asyncio.to_thread(self._row) if self.may_wait else None

    def _own_status(self, row: Row | None) -> Status | None:
        if row:
            return Status.FAILED if row.reason else Status.QUEUED
        return Status.ABORTED if self._is_aborted else None if self._sent else Status.UNKNOWN

    async def status(self) -> Status:
        return self._own_status(await self._arow()) or await self._job.status()

    def status_sync(self) -> Status:
        return self._own_status(self._row()) or self._job.status_sync()

    async def abort(self) -> bool:
        if self.may_wait and await asyncio.to_thread(self._withdraw):
            return True
        return not self._own_status(None) and await self._job.abort()

    def abort_sync(self) -> bool:
        return self._withdraw() or (not self._own_status(None) and self._job.abort_sync())

    def _withdraw(self) -> bool:
        """The mark comes first, since a sweeper may have read the row."""
        claim = transfer.claim_mark(mark_of(self._token), "aborted", _ABORT_MARK_LIFE)
        if not (row := self._row()) or not self._app.store.run(claim):
            return False
        with self._table.open() as table:
            if table:
                table.discard([row])
        self._is_aborted, self.may_wait = True, False
        return True

    async def result(self, timeout: Duration | None = None) -> R:
        wait = _Wait(self.id, timeout)
        while row := await self._arow():
            await asyncio.sleep(wait.pause(row))
        return await self._job.result(wait.left())

    def result_sync(self, timeout: Duration | None = None) -> R:
        wait = _Wait(self.id, timeout)
        while row := self._row():
            time.sleep(wait.pause(row))
        return self._job.result_sync(wait.left())

    async def progress(self) -> AsyncIterator[Progress]:
        while (row := await self._arow()) and not row.reason:
            await asyncio.sleep(_PAUSE)
        if not self._own_status(row):
            async for report in self._job.progress():
                yield report

    def progress_sync(self) -> Iterator[Progress]:
        while (row := self._row()) and not row.reason:
            time.sleep(_PAUSE)
        if not self._own_status(row):
            yield from self._job.progress_sync()


class _Wait:
    def __init__(self, job_id: str, timeout: Duration | None) -> None:
        self._job_id, self._began = job_id, time.monotonic()
        self._patience = None if timeout is None else seconds(timeout, "timeout")
        self._has_paused = False

    def left(self) -> float | None:
        if self._patience is None or not self._has_paused:
            return self._patience
        return max(self._began + self._patience - time.monotonic(), 0)

    def pause(self, row: Row) -> float:
        if row.reason:
            raise JobFailed(self._job_id, "SetAside", f"The outbox could not send it. {row.reason}")
        self._has_paused = True
        if (left := self.left()) == 0:
            raise ResultTimeout(f"Job {self._job_id} is still in the outbox after {self._patience:g} s.")
        return min(_PAUSE, left or _PAUSE)
