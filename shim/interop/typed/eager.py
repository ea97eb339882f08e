"""Typed calls under `task_always_eager`, which have ended by the time that they give a `Job`."""

from collections.abc import AsyncIterator, Iterator
from typing import Any
from uuid import uuid4

from shim.core.errors import JobAborted, JobFailed
from shim.core.interface.queue import Call, Duration, Job, Progress, Status, converter, results
from shim.core.interface.runner import run_inline
from shim.interop.typed.job import JobById
from shim.interop.typed.protocols import SendingApp
from shim.interop.typed.send import prepare
from shim.interop.typed.sent import Sent, Shape, leaves, value_of
from shim.interop.typed.steps import is_native, unroll


def run(app: SendingApp, call: Call[Any]) -> Job[Any]:
    if is_native(call):
        return _run_native(app, call)
    shape = _evaluate(app, call)
    job_id = shape.id if isinstance(shape, Sent) else str(uuid4())
    failed = _first_failure(shape)
    return EndedJob(job_id, None, failed.error(job_id)) if failed else EndedJob(job_id, value_of(shape))


def _run_native(app: SendingApp, call: Call[Any]) -> Job[Any]:
    with app.native.producer.prepared(call) as (plan, effects):
        job_id = plan[0].id
    result, cause = run_inline(app.native, job_id, effects)
    if result[:1] == results.SUCCEEDED:
        return EndedJob(job_id, converter(call)(results.value_of(job_id, result)))
    if cause and app.conf.task_eager_propagates:
        raise cause
    error = results.error_of(job_id, result)
    error.__cause__ = cause
    return EndedJob(job_id, None, error)


def _evaluate(app: SendingApp, call: Call[Any]) -> Shape:
    gathered, steps = unroll(call)
    shape: Shape | None = [_evaluate(app, member) for member in gathered.members] if gathered else None
    for step in steps:
        if shape is not None and (failed := _first_failure(shape)):
            return failed
        task, args, kwargs, options, convert = prepare(app, step)
        sent = Sent(options.setdefault("task_id", str(uuid4())), task, False, convert)
        sent.follow(task.apply_async(args if shape is None else (_plain(shape), *args), kwargs, **options))
        if not sent.has_ended:
            sent.end("PENDING", f"The apply_async of {task.name} did not run the task at once.")
        shape = sent
    assert shape is not None
    return shape


def _first_failure(shape: Shape) -> Sent | None:
    return next((step for step in leaves(shape) if step.state != "SUCCESS"), None)


def _plain(shape: Shape) -> Any:
    return shape.stored["result"] if isinstance(shape, Sent) else [_plain(member) for member in shape]


class EndedJob(JobById):
    def __init__(self, id: str, value: Any, error: JobFailed | None = None) -> None:
        self.id, self._returned, self._error = id, value, error

    async def status(self) -> Status:
        return self.status_sync()

    def status_sync(self) -> Status:
        if self._error is None:
            return Status.SUCCEEDED
        return Status.ABORTED if isinstance(self._error, JobAborted) else Status.FAILED

    async def abort(self) -> bool:
        return False

    def abort_sync(self) -> bool:
        return False

    async def result(self, timeout: Duration | None = None) -> Any:
        return self.result_sync()

    def result_sync(self, timeout: Duration | None = None) -> Any:
        if self._error:
            raise self._error
        return self._returned

    async def progress(self) -> AsyncIterator[Progress]:
        for report in self.progress_sync():
            yield report

    def progress_sync(self) -> Iterator[Progress]:
        return iter(())
