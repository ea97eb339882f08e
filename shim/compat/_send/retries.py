"""Sending a running call again."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from shim.compat import states
from shim.compat.exceptions import Reject, Retry
from shim.interop import hidden, saved_state

if TYPE_CHECKING:
    from kombu.entity import Queue

    from shim.compat._tasks.context import Context
    from shim.compat.app.task import Task


def following(request: Context, state: str) -> AbstractContextManager[object]:
    """In a worker, what the block sends is enqueued by the script that settles the job."""
    return request._writer.following(state) if request._writer else nullcontext()


def options_to_resend(request: Context, queue: Queue | str | None, given: dict[str, Any]) -> dict[str, Any]:
    options = request.as_execution_options()
    came_by = request.delivery_info or {}
    if came_by.get("priority") is not None:
        options["priority"] = came_by["priority"]
    if queue:
        options["queue"] = queue
    elif came_by.get("exchange"):
        options.update(exchange=came_by["exchange"], routing_key=came_by.get("routing_key"))
    elif came_by.get("routing_key") and "exchange" not in given:
        options["queue"] = came_by["routing_key"]
    return options | given


def _merge_arguments(
    task: Task, args: Sequence[Any] | None, kwargs: Mapping[str, Any] | None
) -> tuple[Sequence[Any] | None, Mapping[str, Any] | None]:
    """A retry that gives only `args` or only `kwargs` inherits the other. What it gives wins a clash."""
    request = task.request
    if args and kwargs is None and request.kwargs:
        given = _positions(task, len(args))
        return args, {name: value for name, value in request.kwargs.items() if name not in given}
    if kwargs and args is None and request.args:
        inherited, merged = _positions(task, len(request.args)), list(request.args)
        for name in inherited.keys() & kwargs.keys():
            merged[inherited[name]] = kwargs[name]
        return tuple(merged), {name: value for name, value in kwargs.items() if name not in inherited}
    return args, kwargs


def _positions(task: Task, count: int) -> dict[str, int]:
    """Where the parameters stand that `count` positional arguments fill, and that a keyword could too."""
    try:
        filled = list(inspect.signature(task.run).parameters.values())[:count]
    except ValueError:  # Some built-ins have no signature.
        return {}
    return {each.name: index for index, each in enumerate(filled) if each.kind is each.POSITIONAL_OR_KEYWORD}


def resend(
    task: Task,
    args: Sequence[Any] | None,
    kwargs: Mapping[str, Any] | None,
    exc: BaseException | None,
    max_retries: int | None,
    options: dict[str, Any],
) -> Retry:
    """Send the retry and return the exception that announces it. Raises when no retry is left."""
    request = task.request
    if request.called_directly:
        raise exc or Retry(f"{task.name} asked for a retry, which a direct call cannot make.", None)
    if max_retries is None:
        max_retries = task.max_retries
    else:
        request._max_retries = max_retries
    retries = request.retries + 1
    args, kwargs = _merge_arguments(task, args, kwargs)
    options = hidden.options_of_retry(task.app, request, args, kwargs) | options
    options |= saved_state.options_of_retry(request.id)
    sig = task.signature_from_request(request, args, kwargs, **{"retries": retries, **options})
    if max_retries is not None and retries > max_retries:
        raise exc or task.MaxRetriesExceededError(
            hidden.out_of_retries(task.name, request.id, options, sig.args, sig.kwargs),
            task_args=sig.args,
            task_kwargs=sig.kwargs,
        )
    if not request.is_eager:  # There, `apply` runs the signature once this call has ended.
        try:
            with following(request, states.RETRY):
                sig.apply_async()
        except Exception as error:
            raise Reject(error, requeue=False) from error
    return Retry(exc=exc, when=options["eta"] or options["countdown"], is_eager=request.is_eager, sig=sig)
