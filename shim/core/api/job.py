"""A handle on a job that was sent."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from enum import StrEnum
from typing import Any, Generic, TypeVar

from shim.core.api.options import KEEP_RESULT
from shim.core.durations import Duration, seconds
from shim.core.errors import AccessDenied, BrokerError, ResultTimeout
from shim.core.model.effects import Result
from shim.core.ops import queries, transitions
from shim.core.payload import codec, results
from shim.core.payload.progress import Progress
from shim.core.redis.listener import OUTAGE_PATIENCE, Listener
from shim.core.redis.outages import Refused
from shim.core.redis.store import Steps, Store
from shim.core.redis.subscription import Notice

R_co = TypeVar("R_co", covariant=True)

# Only native jobs announce their end, so a progress feed reads the status after this much silence.
_QUIET = 1.0
_BETWEEN_LOOKS = 0.1


class Status(StrEnum):
    SCHEDULED = "scheduled"
    BLOCKED = "blocked"
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    ABORTED = "aborted"
    UNKNOWN = "unknown"


_ENDINGS = {
    results.SUCCEEDED: Status.SUCCEEDED,
    results.FAILED: Status.FAILED,
    results.ABORTED: Status.ABORTED,
}


class Job(Generic[R_co]):
    """For a workflow this is its last step, and `abort` and `progress` cover the earlier steps too."""

    __slots__ = ("_convert", "_earlier", "_store", "id")

    def __init__(
        self,
        store: Store,
        id: str,
        convert: Callable[[Any], Any] | None = None,
        earlier: Sequence[str] | None = None,
    ) -> None:
        self.id = id
        self._store = store
        self._convert = convert
        self._earlier = earlier

    def _as(self, ids: Sequence[str]) -> "Job[R_co]":
        """The earlier job that this one's call has joined. Its id is first, and its steps' may follow."""
        return Job(self._store, ids[0], self._convert)

    def __repr__(self) -> str:
        return f"<Job {self.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and (self.id, self._store) == (other.id, other._store)

    def __hash__(self) -> int:
        return hash(self.id)

    async def status(self) -> Status:
        return _status(*await self._store.arun(queries.status(self.id)))

    def status_sync(self) -> Status:
        return _status(*self._store.run(queries.status(self.id)))

    async def abort(self) -> bool:
        """End the job, waiting or running. False if it had already ended."""
        return await self._store.arun(self._abort())

    def abort_sync(self) -> bool:
        return self._store.run(self._abort())

    def _earlier_steps(self) -> Steps[Sequence[str]]:
        """A handle made from an id finds them in the last step, for as long as that waits for them."""
        if self._earlier is not None:
            return self._earlier
        if Status.BLOCKED in (yield from queries.status(self.id)).states:
            for _, delivery in (yield from queries.deliveries(self.id)):
                match delivery.kind == "native" and codec.unpack(delivery.payload):
                    case [_, {"earlier": list(earlier)}]:
                        return earlier
        return ()

    def _abort(self) -> Steps[bool]:
        earlier = yield from self._earlier_steps()
        aborted = results.abortion()
        live = yield from transitions.revoke(
            [self.id, *reversed(earlier)],
            signal=signal.SIGKILL,
            announce=lambda job_id: Result(job_id, aborted, KEEP_RESULT),
        )
        return any(live)

    async def result(self, timeout: Duration | None = None) -> R_co:
        """Wait for the value. Raises `JobFailed`, or `ResultTimeout` if the time runs out first."""
        wait, store = _Wait(self.id, timeout), self._store
        with store.listener.awatch(self._channel("result"), key=f"{store.prefix}result:{self.id}") as inbox:
            while True:
                notice = await _next(inbox, wait.pause())
                try:
                    if found := (notice and notice[1]) or await store.arun(wait.look()):
                        return self._value(found)
                except BrokerError as error:
                    if not wait.outlasts(error, store.listener):
                        raise

    def result_sync(self, timeout: Duration | None = None) -> R_co:
        wait, store = _Wait(self.id, timeout), self._store
        with store.listener.watch(self._channel("result"), key=f"{store.prefix}result:{self.id}") as receive:
            while True:
                notice = receive(wait.pause())
                try:
                    if found := (notice and notice[1]) or store.run(wait.look()):
                        return self._value(found)
                except BrokerError as error:
                    if not wait.outlasts(error, store.listener):
                        raise

    def _value(self, result: bytes) -> R_co:
        value = results.value_of(self.id, result)
        return self._convert(value) if self._convert else value  # type: ignore[no-any-return]

    def _channel(self, kind: str, job_id: str | None = None) -> str:
        return f"{self._store.channels}{kind}:{job_id or self.id}"

    async def progress(self) -> AsyncIterator[Progress]:
        """The latest report, then each new one, until the job ends."""
        feed = _Feed(self, await self._store.arun(self._earlier_steps()))
        with self._store.listener.awatch(*feed.channels) as inbox:
            await self._store.arun(queries.now())
            while not feed.ended:
                for report in await self._store.arun(feed.read(await _next(inbox, _QUIET))):
                    yield report

    def progress_sync(self) -> Iterator[Progress]:
        feed = _Feed(self, self._store.run(self._earlier_steps()))
        with self._store.listener.watch(*feed.channels) as receive:
            self._store.run(queries.now())
            while not feed.ended:
                yield from self._store.run(feed.read(receive(_QUIET)))


class _Wait:
    """The patience of one call of `result`."""

    def __init__(self, job_id: str, timeout: Duration | None) -> None:
        self._job_id = job_id
        self._patience = None if timeout is None else seconds(timeout, "timeout")
        self._deadline = None if self._patience is None else time.monotonic() + self._patience
        self._answered_at = self._failing_since = 0.0

    def pause(self) -> float | None:
        if self._failing_since:
            return _BETWEEN_LOOKS
        if self._deadline is not None:
            return self._deadline - time.monotonic()
        # A wait must not last for ever on a job that does not exist, so it reads the status once.
        return None if self._answered_at else 0

    def outlasts(self, error: BrokerError, listener: Listener) -> bool:
        """Whether to look again. An outage ends a wait only if it was there at the start, or lasts."""
        now = time.monotonic()
        self._failing_since = self._failing_since or now
        return (
            not isinstance(error, AccessDenied | Refused)
            and self._answered_at > listener.gave_up_at
            and now - self._failing_since < OUTAGE_PATIENCE
            and (self._deadline is None or now < self._deadline)
        )

    def look(self) -> Steps[bytes | None]:
        is_last = self._deadline is not None and time.monotonic() >= self._deadline
        result, states = yield from queries.status(self._job_id)
        self._answered_at, self._failing_since = time.monotonic(), 0.0
        if not result and not states and (is_last or self._deadline is None):
            raise ResultTimeout(
                f"Job {self._job_id} is unknown: it was never sent, or its result is no longer kept."
            )
        if not result and is_last:
            raise ResultTimeout(f"Job {self._job_id} is still {states[0]} after {self._patience:g} s.")
        return result


async def _next(inbox: asyncio.Queue[Notice], timeout: float | None) -> Notice | None:
    try:
        async with asyncio.timeout(timeout):
            return await inbox.get()
    except TimeoutError:
        return None


def _status(result: bytes | None, states: list[str]) -> Status:
    if result:
        return _ENDINGS.get(result[:1], Status.UNKNOWN)
    return Status(states[0]) if states else Status.UNKNOWN


class _Feed:
    """Turns notices into reports, each once and in order, and knows when the job has ended."""

    def __init__(self, job: Job[Any], earlier: Sequence[str]) -> None:
        self._job_id = job.id
        self._steps = {job._channel("progress", step): step for step in (*earlier, job.id)}
        self._seen: dict[str, int] = {}
        # The result's channel is last, so that its confirmation says that all the others are live.
        self.channels = [*self._steps, job._channel("result")]
        self.ended = False

    def read(self, notice: Notice | None) -> Steps[list[Progress]]:
        channel, message = notice or ("", None)
        if channel in self._steps:
            return self._unseen([message] if message else [])
        if not message:
            result, states = yield from queries.status(self._job_id)
            self.ended = bool(result) or not states
        else:
            self.ended = True
        if not notice and not self.ended:
            return []
        return self._unseen((yield from queries.packed_progress(list(self._steps.values()))))

    def _unseen(self, packed: list[bytes]) -> list[Progress]:
        reports = [
            each for each in map(Progress.unpack, packed) if each.serial > self._seen.get(each.job_id, 0)
        ]
        self._seen.update((report.job_id, report.serial) for report in reports)
        return reports
