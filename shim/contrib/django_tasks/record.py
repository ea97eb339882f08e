"""What Django's `TaskResult` needs beyond the core's job.

A waiting job carries all of it. From the first attempt on it is also a record, stored like a result.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, TypedDict

from django.utils import timezone

from shim.contrib.django_tasks.framework import base
from shim.core.errors import JobAborted, JobFailed
from shim.core.interface.queue import Result, Steps, Store, codec, queries, results

HEADER = "django"

_Status = base.TaskResultStatus


class Sent(TypedDict, total=False):
    """A job's header. One that was sent by name, with the native API, has none."""

    backend: str
    queue_name: str
    priority: int
    run_after: datetime | None
    enqueued_at: datetime


@dataclass
class Record:
    id: str
    name: str
    args: list[Any]
    kwargs: dict[str, Any]
    sent: Sent
    status: str = _Status.READY.value
    started_at: datetime | None = None
    last_attempted_at: datetime | None = None
    finished_at: datetime | None = None
    worker_ids: list[str] = field(default_factory=list)
    errors: list[list[str]] = field(default_factory=list)
    """The path of each error's class, and its traceback."""
    value: Any = None

    def start(self, worker: str) -> None:
        self.last_attempted_at = timezone.now()
        self.started_at = self.started_at or self.last_attempted_at
        self.status, self.finished_at, self.value = _Status.RUNNING.value, None, None
        self.worker_ids.append(worker)

    def succeed(self, value: Any) -> None:
        self.status, self.finished_at, self.value = _Status.SUCCESSFUL.value, timezone.now(), value

    def fail(self, error: BaseException) -> None:
        self.status, self.finished_at, self.value = _Status.FAILED.value, timezone.now(), None
        kind = type(error)
        trace = results.error_of(self.id, results.failure_from(error)).traceback
        self.errors.append([f"{kind.__module__}.{kind.__qualname__}", trace])

    def kept_for(self, seconds: float) -> Result:
        return Result(_key(self.id), results.success(vars(self)), seconds)

    def as_result(self, task: "base.Task[Any, Any]") -> "base.TaskResult[Any, Any]":
        changes: dict[str, Any] = {name: value for name, value in self.sent.items() if name != "enqueued_at"}
        task = replace(task, **changes)
        result: base.TaskResult[Any, Any] = base.TaskResult(
            task=task,
            id=self.id,
            status=_Status(self.status),
            enqueued_at=self.sent.get("enqueued_at"),
            started_at=self.started_at,
            last_attempted_at=self.last_attempted_at,
            finished_at=self.finished_at,
            args=self.args,
            kwargs=self.kwargs,
            backend=task.backend,
            errors=[base.TaskError(exception_class_path=path, traceback=text) for path, text in self.errors],
            worker_ids=list(self.worker_ids),
        )
        object.__setattr__(result, "_return_value", self.value)
        return result


def _key(job_id: str) -> str:
    return f"{job_id}:django"


def stored(job_id: str) -> Steps[Record | None]:
    packed, _ = yield from queries.status(_key(job_id))
    return Record(**results.value_of(job_id, packed)) if packed else None


def current(job_id: str) -> Steps[Record | None]:
    """The job as it stands now. The record is read last, so that it is never older than the job's state."""
    state, delivery = next(iter((yield from queries.deliveries(job_id))), ("", None))
    record = yield from stored(job_id)
    if delivery and not record and delivery.kind == "native":
        record = as_sent(delivery.id, delivery.name, delivery.payload)
    if record is None:
        return None
    if delivery and state != "running":
        # The job has not started, or is back after a replay or a lost worker.
        record.status, record.finished_at = _Status.READY.value, None
    elif not delivery and not record.finished_at:
        record.fail(JobFailed(job_id, "Discarded", "The job was purged or set aside before it could finish."))
    return record


def aborted(store: Store, job_id: str) -> Record | None:
    """A job that was aborted as it waited has no record until a worker has run its failure path."""
    result, _ = store.run(queries.status(job_id))
    if not result or result[:1] != results.ABORTED:
        return None
    _, delivery = next(iter(store.run(queries.deliveries(job_id, with_aborted=True))), ("", None))
    if not delivery or delivery.kind != "native":
        return store.run(stored(job_id))
    record = as_sent(delivery.id, delivery.name, delivery.payload)
    record.fail(JobAborted(job_id, "JobAborted", "The job was aborted."))
    return record


def as_sent(job_id: str, name: str, payload: bytes) -> Record:
    (args, kwargs), extras = codec.unpack(payload)
    sent = (extras or {}).get("headers", {}).get(HEADER, {})
    return Record(job_id, name, args, kwargs, sent)
