"""Runs a Django task as a native one, with Django's signals, and its connections treated as a request's."""

import inspect
from collections.abc import Callable
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import close_old_connections, connections

from shim.contrib.django_tasks import record
from shim.contrib.django_tasks.framework import base, normalize_json, signals
from shim.core.interface.queue import (
    CURRENT,
    Effect,
    SaveEnding,
    StopSharing,
    TaskContext,
    codec,
    results,
    run_patiently,
)
from shim.core.interface.runner import Attempt

_FAILURES = (Exception, SystemExit)


def body_of(task: "base.Task[..., Any]") -> Callable[..., Any]:
    function: Callable[..., Any] = task.func

    def run(*args: Any, **kwargs: Any) -> Any:
        job = _Job(task)
        context = job.start()
        try:
            return job.succeed(task.call(*context, *args, **kwargs))
        except _FAILURES as error:
            job.raised(error)
            raise
        finally:
            close_old_connections()

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        job = _Job(task)
        # As under ASGI, the task's queries get a thread of their own.
        async with ThreadSensitiveContext():
            context = await sync_to_async(job.start)()
            try:
                return await sync_to_async(job.succeed)(await function(*context, *args, **kwargs))
            except _FAILURES as error:
                await sync_to_async(job.raised)(error)
                raise
            finally:
                await sync_to_async(connections.close_all)()  # The thread ends here.

    # The body takes no annotations or signature, since arguments are JSON, as with any backend.
    body = run_async if inspect.iscoroutinefunction(function) else run
    body.__module__, body.__qualname__ = function.__module__, function.__qualname__
    return body


def fail_unless_told(task: "base.Task[..., Any]", context: TaskContext) -> None:
    """For an end that the body did not raise: an abort, or a process that died too often."""
    if context.error and not context.error_from_body:
        job = _Job(task)
        job.load()
        job.fail(context.error)
        close_old_connections()


class _Job:
    record: record.Record

    def __init__(self, task: "base.Task[..., Any]") -> None:
        attempt = CURRENT.get()
        assert isinstance(attempt, Attempt)
        self._task, self._attempt = task, attempt

    def load(self) -> None:
        attempt = self._attempt
        close_old_connections()
        earlier = run_patiently(attempt.host.app.store, lambda: record.stored(attempt.id))
        # The task gets a copy, since it may change its arguments.
        args, kwargs = codec.unpack(codec.pack([list(attempt.args), attempt.kwargs]))
        sent = attempt.headers.get(record.HEADER, {})
        self.record = earlier or record.Record(attempt.id, attempt.name, args, kwargs, sent)

    def start(self) -> tuple[Any, ...]:
        """Returns what goes before the task's own arguments."""
        self.load()
        self.record.start(self._attempt.consumer)
        result = self._announce(signals.task_started)
        return (base.TaskContext(task_result=result),) if self._task.takes_context else ()

    def succeed(self, value: Any) -> Any:
        if self._attempt.aborted:  # The job fails whatever it returns, and the failure hook tells of that.
            return None
        self.record.succeed(normalize_json(value))
        # From here on the job has succeeded, even if it is aborted or its worker is lost.
        key, result = self._attempt.delivery.key, results.success(self.record.value)
        self._announce(signals.task_finished, SaveEnding(key, result), StopSharing(key))
        return self.record.value

    def raised(self, error: BaseException) -> None:
        if not self._attempt.aborted:  # The failure hook tells of that.
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        self.record.fail(error)
        self._announce(signals.task_finished)

    def _announce(self, signal: Any, *effects: Effect) -> Any:
        """Store first, so that whoever a receiver tells can read the result. Its errors are only logged."""
        attempt, result = self._attempt, self.record.as_result(self._task)
        backend: Any = result.task.get_backend()
        saved = self.record.kept_for(backend.keep_result)
        run_patiently(attempt.host.app.store, lambda: attempt.apply([saved, *effects]))
        signal.send_robust(type(backend), task_result=result)
        return result
