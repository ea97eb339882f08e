"""Sentry for native tasks. Compat tasks use Sentry's own Celery integration."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import sentry_sdk
from sentry_sdk.utils import event_from_exception

from shim.core.app import App
from shim.core.context import TaskContext
from shim.core.errors import ConfigError
from shim.core.middleware import Middleware, Outgoing
from shim.core.worker.attempt import Interrupted, TimedOut

_HEADER = "sentry"
_SOURCE = {"sentry.origin": "auto.queue.shim", "messaging.system": "shim"}


def instrument(app: App) -> None:
    """Report the app's failed jobs, and carry traces to its tasks. Producers and workers both call it."""
    if int(sentry_sdk.VERSION.partition(".")[0]) < 3:
        raise ConfigError(f"shim.contrib.sentry needs sentry-sdk 3 or later, not {sentry_sdk.VERSION}.")
    from sentry_sdk.integrations.logging import ignore_logger_for_events

    if not any(isinstance(each, _Sentry) for each in app.middleware):
        app.use(_Sentry(app))
        app.on_error(_report_unseen)
        # Its line about a failure would be a second event.
        ignore_logger_for_events("shim.worker.job")


class _Sentry(Middleware):
    def __init__(self, app: App) -> None:
        self._app = app

    @contextmanager
    def enqueue(self, jobs: list[Outgoing]) -> Iterator[None]:
        traced = sentry_sdk.get_current_span() is not None
        with _publishing(jobs) if traced and jobs else nullcontext():
            trace = {"sentry-trace": sentry_sdk.get_traceparent(), "baggage": sentry_sdk.get_baggage()}
            for job in jobs:
                # Else every firing of a schedule would join the one endless trace of its worker.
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
                    _capture(error)
                raise

    def flush(self) -> None:
        sentry_sdk.flush()


def _publishing(jobs: list[Outgoing]) -> Any:
    attributes = {
        **_SOURCE,
        "sentry.op": "queue.publish",
        "messaging.destination.name": jobs[0].queue,
        "messaging.message.id": jobs[0].id,
        "messaging.batch.message_count": len(jobs),
    }
    return sentry_sdk.start_span(name=jobs[0].name, attributes=attributes)


@contextmanager
def _scope_of(task: TaskContext) -> Iterator[None]:
    with sentry_sdk.isolation_scope() as scope:
        scope.clear_breadcrumbs()
        if trace := task.headers.get(_HEADER):
            sentry_sdk.continue_trace(trace)
        else:
            sentry_sdk.new_trace()
        sentry_sdk.set_transaction_name(task.name, "task")
        scope.set_tags({"shim.task": task.name, "shim.job_id": task.id})
        scope.set_context("job", {"id": task.id, "queue": task.queue, "attempt": task.attempt})
        yield


@contextmanager
def _processing(task: TaskContext) -> Iterator[None]:
    attributes = {
        **_SOURCE,
        "sentry.op": "queue.process",
        "sentry.segment.name.source": "task",
        "messaging.destination.name": task.queue,
        "messaging.message.id": task.id,
        "messaging.message.retry.count": task.attempt - 1,
    }
    with _scope_of(task), sentry_sdk.start_span(name=task.name, attributes=attributes, parent_span=None):
        yield


def _report_unseen(task: TaskContext) -> None:
    """A failure that no body raised: a timeout, a lost process, an unknown name, bad arguments."""
    if task.error and not task.error_from_body and not task.will_retry:
        with _scope_of(task):
            # Such errors have no frames for Sentry to group them by.
            kind = getattr(task.error, "type", type(task.error).__name__)
            sentry_sdk.get_isolation_scope().fingerprint = ["shim", kind, task.name]
            _capture(task.error)
        sentry_sdk.flush()  # Kills come in runs, and the next may take this process.


def _capture(error: BaseException) -> None:
    event, hint = event_from_exception(error, mechanism={"type": "shim", "handled": False})
    sentry_sdk.capture_event(event, hint=hint)
