"""A native task's twin: a Celery task of the same name, which Celery's own machinery can find and send.

shim's workers run the native task itself. The twin's body is for `apply`, eager mode and Celery's workers.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from types import CoroutineType
from typing import Any
from uuid import uuid4

from shim.core.interface.queue import Envelope, Put, Task, annotations, results
from shim.interop.as_native import TWIN_MARK, native_payload
from shim.interop.typed.protocols import SendableTask

Declare = Callable[[Callable[..., Any], dict[str, Any]], SendableTask]
"""It does what `app.task` does with a function and its options."""


def declare_twin(task: Task[..., Any], declare: Declare) -> SendableTask:
    app, name, settings = task.app, task.name, task.settings

    def run(twin: Any, /, *args: Any, **kwargs: Any) -> Any:
        from shim.core.interface.runner import run_inline

        if len(args) > 1 and isinstance(args[1], BaseException):
            return _call_as_errback(task, args, kwargs)
        request = twin.request
        job_id = (not request.called_directly and request.id) or str(uuid4())
        payload = native_payload(args, kwargs, request.headers or {})
        result, error = run_inline(app, job_id, [Put(Envelope(job_id, name, settings.queue, payload))])
        if error:
            raise error
        return results.value_of(job_id, result)

    def sent_with(twin: Any) -> dict[str, Any]:
        options: dict[str, Any] = {**super(type(twin), twin)._get_exec_options()}
        options.update(time_limit=None, soft_time_limit=None)  # The native task has a timeout of its own.
        if settings.queue != app.default_queue:  # Any other is left to `task_routes`.
            options["queue"] = settings.queue
        if settings.priority:
            options["priority"] = settings.priority
        return {name: value for name, value in options.items() if value is not None}

    if (short_name := getattr(task.function, "__name__", "")).isidentifier():
        run.__name__ = short_name
    run.__module__, run.__doc__ = getattr(task.function, "__module__", __name__), task.function.__doc__
    options: dict[str, Any] = {"name": name, "bind": True, "shared": False, "typing": False, TWIN_MARK: True}
    # The app's base class shapes how a call is sent. It has no part in a worker's run, so it has none here.
    hooks = ("before_start", "on_success", "on_retry", "on_failure", "after_return")
    options |= dict.fromkeys(hooks, _no_hook)
    options |= {"__call__": run, "autoretry_for": (), "_get_exec_options": sent_with}
    options["__header__"] = staticmethod(_header(task.function))
    if not settings.keep_result:
        options["ignore_result"] = True
    return declare(run, options)


def _header(function: Callable[..., Any] | None) -> Callable[..., None]:
    """An error callback's parameters decide whether it is called with the error, or sent the task's id."""

    def header(task_id: str) -> None:
        pass

    with suppress(TypeError, ValueError):  # Some built-ins have no signature.
        vars(header)["__signature__"] = annotations.signature(function or header)
    return header


def _call_as_errback(task: Task[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """No payload can carry the request and the error, so the function is called in place, as Celery's is."""
    from shim.interop.coroutines import finish

    assert task.function
    returned = task.function(*args, **kwargs)
    return finish(returned) if isinstance(returned, CoroutineType) else returned


def _no_hook(*args: Any, **kwargs: Any) -> None:
    pass
