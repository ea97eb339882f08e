"""Keeps what a sender hid out of the call's retries, and out of the error that ends them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from celery import Task

from shim.interop import hidden, saved_state

if TYPE_CHECKING:
    from shim.bridge.patches.install import Bridge


def retry(
    bridge: "Bridge",
    task: Task,
    call: Callable[..., object],
    /,
    args: object = None,
    kwargs: object = None,
    *more: Any,
    **options: Any,
) -> object:
    request = task.request
    options = hidden.options_of_retry(bridge.app, request, args, kwargs) | options
    options |= saved_state.options_of_retry(request.id)
    try:
        return call(args, kwargs, *more, **options)
    except task.MaxRetriesExceededError as error:
        if error is not options.get("exc", more[0] if more else None):
            arguments = request.args if args is None else args, request.kwargs if kwargs is None else kwargs
            given = getattr(error, "task_args", arguments[0]), getattr(error, "task_kwargs", arguments[1])
            error.args = (hidden.out_of_retries(task.name, request.id, options, *given),)
        raise
