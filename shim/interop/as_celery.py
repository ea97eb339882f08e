"""Runs a native job as the Celery task that now has its name.

The job is enqueued again as a Celery call. Those who wait for it natively travel in a stamp, which is
handed on to the call's retries and to its replacement.
"""

import base64
from collections.abc import Mapping
from typing import Any

from kombu.utils.functional import maybe_list

from shim.core.errors import PayloadError
from shim.core.interface.queue import Delivery, Effect, Put, TaskContext, described, results
from shim.interop import messages, publish
from shim.interop.protocols import CeleryApp

STAMP = "shim_waiters"


def call_for(app: CeleryApp, context: TaskContext, delivery: Delivery, waiters: bytes) -> Effect:
    custom = dict(context.headers)
    shown = custom.pop(described.HEADER, None) or map(
        described.describe, (tuple(context.args), context.kwargs)
    )
    argsrepr, kwargsrepr = shown
    headers: messages.Headers = {
        **custom,  # type: ignore[typeddict-item]
        "id": delivery.id,
        "task": delivery.name,
        "argsrepr": argsrepr,
        "kwargsrepr": kwargsrepr,
        "stamped_headers": [STAMP],
        "stamps": {STAMP: base64.b64encode(waiters).decode()},
    }
    serializer = app.tasks[delivery.name]._get_exec_options().get("serializer") or app.conf.task_serializer
    came_by: messages.DeliveryInfo = {"exchange": "", "routing_key": delivery.queue}
    message = publish.encode(headers, {}, (context.args, context.kwargs, {}), came_by, serializer, None)
    job = messages.envelope(message, delivery.queue, delivery.priority)
    job.expires_at, job.line_key = delivery.expires_at, delivery.line_key
    return Put(job)


def has_native_waiters(headers: Mapping[str, Any]) -> bool:
    return STAMP in (headers.get("stamps") or ())


def tell_waiters(
    stamps: Mapping[str, Any] | None, task_id: str, state: str, value: Any, traceback: str | None = None
) -> list[Effect]:
    """For a call that has ended with no retry or replacement. `value` is its result or its exception."""
    if not stamps or STAMP not in stamps:
        return []
    from shim.core.interface.runner import Waiters

    waiters = Waiters.unpack(base64.b64decode(maybe_list(stamps[STAMP])[0]))
    if state != "SUCCESS":
        return waiters.tell(native_failure(state, value, traceback))
    if task_id != waiters.job_id:  # It is an earlier step of the workflow that replaced the call.
        return []
    try:
        return waiters.tell(results.success(value))
    except PayloadError as error:
        return waiters.tell(results.failure_from(error))


def native_failure(state: str, error: object, traceback: str | None) -> bytes:
    """A Celery state other than SUCCESS, and what was stored with it, as a native result."""
    if state != "REVOKED":
        kind = type(error).__name__ if isinstance(error, BaseException) else state.title()
        return results.failure(kind, str(error), traceback or "")
    if str(error) == "expired":
        return results.failure("Expired", "The job expired before a worker could start it.")
    return results.abortion()
