"""Sentry for native tasks. Compat tasks use Sentry's own Celery integration."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import sentry_sdk
from sentry_sdk.utils import event_from_exception

from shim.contrib.sentry_tracing import Work, ignore_logger, isolated_scope, tracing
from shim.core.interface.queue import App, Middleware, Outgoing, TaskContext, masking
from shim.core.interface.runner import Interrupted, TimedOut

_HEADER = "sentry"
_SOURCE = {"sentry.origin": "auto.queue.shim", "messaging.system": "shim"}


def instrument(app: App) -> None:
    """Report the app's failed jobs, and carry traces to its tasks. Producers and workers both call it."""
    if not any(isinstance(each, _Sentry) for each in app.middleware):
        app.use(_Sentry(app))
        app.on_error(_report_unseen)
        # The worker's log line about a failure would be a second event.
        ignore_logger("shim.worker.job")


class _Sentry(Middleware):
    def __init__(self, app: App) -> None:
        self._app = app

    @contextmanager
    def enqueue(self, jobs: list[Outgoing]) -> Iterator[None]:
        traced = tracing().is_tracing()
        with _publishing(jobs) if traced and jobs else nullcontext():
            trace = {"sentry-trace": sentry_sdk.get_traceparent(), "baggage": sentry_sdk.get_baggage()}
            for job in jobs:
                # Without this, every firing of a schedule would join the one endless trace of its worker.
                if traced or job.name not in self._app.schedules:
                    job.headers[_HEADER] = {name: value for name, value in trace.items() if value}
            yield

    @contextmanager
    def execute(self, task: TaskContext) -> Iterator[None]:
        with _processing(task):
            try:
                yield
            except (Interrupted, TimedOut):
                raise
            except BaseException as error:
                if not task.will_retry and not task.aborted:
                    _capture(task, error)
                raise

    def flush(self) -> None:
        sentry_sdk.flush()


def _publishing(jobs: list[Outgoing]) -> Any:
    attributes = {
        **_SOURCE,
        "messaging.destination.name": jobs[0].queue,
        "messaging.message.id": jobs[0].id,
        "messaging.batch.message_count": len(jobs),
    }
    return tracing().span(Work(jobs[0].name, "queue.publish", attributes))


@contextmanager
def _scope_of(task: TaskContext) -> Iterator[Any]:
    with isolated_scope(task.name) as scope:
        scope.clear_breadcrumbs()
        scope.set_tag("shim.task", task.name)
        scope.set_tag("shim.job_id", task.id)
        scope.set_context("job", {"id": task.id, "queue": task.queue, "attempt": task.attempt})
        yield scope


@contextmanager
def _processing(task: TaskContext) -> Iterator[None]:
    attributes = {
        **_SOURCE,
        "messaging.destination.name": task.queue,
        "messaging.message.id": task.id,
        "messaging.message.retry.count": task.attempt - 1,
    }
    work = Work(task.name, "queue.process", attributes)
    with _scope_of(task), tracing().root_span(work, task.headers.get(_HEADER) or {}):
        yield


def _report_unseen(task: TaskContext) -> None:
    """A failure that no body raised: a timeout, a lost process, an unknown name, bad arguments."""
    if task.error and not task.error_from_body and not task.will_retry:
        with _scope_of(task) as scope:
            tracing().join(task.headers.get(_HEADER) or {})
            # Such errors have no frames for Sentry to group them by.
            kind = getattr(task.error, "type", type(task.error).__name__)
            scope.fingerprint = ["shim", kind, task.name]
            _capture(task, task.error)
        sentry_sdk.flush()  # Kills come in runs, and the next may take this process.


def _capture(task: TaskContext, error: BaseException) -> None:
    event, hint = event_from_exception(error, mechanism={"type": "shim", "handled": False})
    # The frames' variables may hold a hidden argument, as well as the error's text.
    sentry_sdk.capture_event(masking.mask_within(event, task.mask), hint=hint)
