"""Runs a task in the caller's process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shim.compat import states
from shim.compat._state import _task_stack
from shim.compat.app import trace
from shim.compat.exceptions import Retry
from shim.compat.result import EagerResult, denied_join_result
from shim.compat.utils import uuid
from shim.compat.utils.functional import maybe_list
from shim.compat.utils.nodenames import gethostname
from shim.core.interface.queue import CURRENT, TaskContext
from shim.interop import bodies, saved_state

if TYPE_CHECKING:
    from shim.compat.app.task import Task


def apply_as_if_sent(
    task: Task, args: Sequence[object] | None, kwargs: Mapping[str, object] | None, options: dict[str, Any]
) -> EagerResult[Any]:
    """Under `task_always_eager` the arguments are serialized, so that tests see what a worker would."""
    serializer = options.get("serializer") or task.app.conf.task_serializer
    content_type, encoding, body = bodies.encode([args, kwargs], serializer)
    args, kwargs = bodies.decode(body, content_type, encoding, None, [content_type])
    with denied_join_result():
        return task.apply(args, kwargs, **{**options, "task_id": options["task_id"] or uuid()})


def apply(
    task: Task, args: Sequence[object], kwargs: Mapping[str, object], options: dict[str, Any]
) -> EagerResult[Any]:
    app = task.app
    throw = app.conf.task_eager_propagates if options["throw"] is None else options["throw"]
    request = _request(task, options)
    registered = app._tasks.get(task.name, task)
    tracer = trace.build_tracer(task.name, registered, eager=True, propagate=throw, app=app)
    context = TaskContext(request["id"], task.name, request["retries"] + 1)
    context.packed_state = saved_state.inherited(request["id"], options)
    token = CURRENT.set(context)
    try:
        traced = tracer(request["id"], args, kwargs, request)
        info = traced.info
        value = traced.retval if info is None else info.retval
        if isinstance(value, Retry) and value.sig is not None:  # With `throw=False`, the body returns it.
            return value.sig.apply(retries=request["retries"] + 1)  # type: ignore[no-any-return]
    finally:
        CURRENT.reset(token)

    if info is None:
        return EagerResult(request["id"], value, states.SUCCESS, name=task.name)
    return EagerResult(
        request["id"], info.retval, info.state, traceback=traced.retval.traceback, name=task.name
    )


def _request(task: Task, options: dict[str, Any]) -> dict[str, Any]:
    task_id = options["task_id"] or uuid()
    parent = _task_stack.top
    limits = [task.time_limit, task.soft_time_limit]
    request = {
        "id": task_id,
        "task": task.name,
        "parent_id": parent.request.id if parent else None,
        "root_id": (parent and parent.request.root_id) or task_id,
        "retries": options["retries"] or 0,
        "is_eager": True,
        "hostname": gethostname(),
        "logfile": options.get("logfile"),
        "loglevel": options.get("loglevel") or 0,
        "callbacks": maybe_list(options["link"]),
        "errbacks": maybe_list(options["link_error"]),
        "headers": options.get("headers"),
        "timelimit": limits if any(limits) else None,
        "ignore_result": options.get("ignore_result", False),
        "delivery_info": {
            "is_eager": True,
            **{name: options.get(name) for name in ("exchange", "routing_key", "priority")},
        },
    }
    if stamped := options.get("stamped_headers"):
        request["stamped_headers"] = stamped
        request["stamps"] = {header: maybe_list(options.get(header, [])) for header in stamped}
    return request
