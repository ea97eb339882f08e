"""OpenTelemetry for native tasks. Compat tasks use opentelemetry-instrumentation-celery."""

from collections.abc import Iterator
from contextlib import contextmanager
from traceback import format_exception

from opentelemetry import context, propagate, trace

import shim
from shim.core.errors import JobFailed
from shim.core.interface.queue import App, Middleware, Outgoing, TaskContext
from shim.core.interface.runner import TimedOut

_HEADER = "opentelemetry"


def instrument(app: App, tracer_provider: trace.TracerProvider | None = None) -> None:
    """Make a span of each send and each attempt, in one trace. Producers and workers both call it."""
    if not any(isinstance(each, _Tracing) for each in app.middleware):
        tracing = _Tracing(tracer_provider)
        app.use(tracing)
        app.on_error(tracing.record_unseen)


class _Tracing(Middleware):
    def __init__(self, provider: trace.TracerProvider | None) -> None:
        self._provider = provider
        self._tracer = trace.get_tracer("shim", shim.__version__, provider)

    @contextmanager
    def enqueue(self, jobs: list[Outgoing]) -> Iterator[None]:
        if not jobs:
            yield
            return
        first = jobs[0]
        attributes = _attributes("send", first.id, first.name, first.queue)
        if len(jobs) > 1:
            attributes["messaging.batch.message_count"] = len(jobs)
        with self._tracer.start_as_current_span(
            f"send {first.name}", kind=trace.SpanKind.PRODUCER, attributes=attributes
        ):
            carrier: dict[str, str] = {}
            propagate.inject(carrier)
            for job in jobs:
                job.headers[_HEADER] = carrier
            yield

    @contextmanager
    def execute(self, task: TaskContext) -> Iterator[None]:
        with self._attempt(task) as span:
            try:
                yield
            except TimedOut:
                _fail(span, task, TimeoutError(f"{task.name} was stopped at its timeout."))
                raise
            except Exception as error:
                if not task.aborted:
                    _fail(span, task, error)
                raise

    def record_unseen(self, task: TaskContext) -> None:
        """A failure that no body raised. If its process was killed, the attempt's own span died with it."""
        if task.error and not task.error_from_body:
            with self._attempt(task, "settle") as span:
                _fail(span, task, task.error)
            self.flush()  # Kills come in runs, and the next may take this process.

    @contextmanager
    def _attempt(self, task: TaskContext, operation: str = "process") -> Iterator[trace.Span]:
        attributes = {**_attributes(operation, task.id, task.name, task.queue), "shim.attempt": task.attempt}
        # The context is attached, so that baggage reaches the task too.
        token = context.attach(propagate.extract(task.headers.get(_HEADER, {}), context.Context()))
        try:
            with self._tracer.start_as_current_span(
                f"{operation} {task.name}",
                kind=trace.SpanKind.CONSUMER,
                attributes=attributes,
                record_exception=False,
                set_status_on_exception=False,
            ) as span:
                yield span
        finally:
            context.detach(token)

    def flush(self) -> None:
        # Only the SDK's provider buffers.
        if force_flush := getattr(self._provider or trace.get_tracer_provider(), "force_flush", None):
            force_flush()


def _attributes(operation: str, job_id: str, name: str, queue: str) -> dict[str, str | int]:
    return {
        "messaging.system": "shim",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": queue,
        "messaging.message.id": job_id,
        "shim.task": name,
    }


def _fail(span: trace.Span, task: TaskContext, error: BaseException) -> None:
    message, stack = task.mask(str(error)), task.mask("".join(format_exception(error)))
    span.record_exception(error, {"exception.message": message, "exception.stacktrace": stack})
    span.set_attribute("error.type", error.type if isinstance(error, JobFailed) else type(error).__name__)
    span.set_status(trace.StatusCode.ERROR, message)
