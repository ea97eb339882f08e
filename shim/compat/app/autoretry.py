"""`autoretry_for` and its options."""

from __future__ import annotations

from functools import wraps
from typing import TYPE_CHECKING, Any

from shim.compat.exceptions import Ignore, Retry
from shim.compat.utils.time import get_exponential_backoff_interval

if TYPE_CHECKING:
    from shim.compat.app.task import Task


def add_autoretry_behaviour(task: Task, **options: Any) -> None:
    """Wrap the task's `run`. Each option may also be an attribute of the task's class."""

    def option(name: str, default: Any) -> Any:
        return options.get(name, getattr(task, name, default))

    retried = tuple(option("autoretry_for", ()))
    if not retried or hasattr(task, "_orig_run"):
        return
    passed_on: tuple[type[BaseException], ...] = (Ignore, Retry, *option("dont_autoretry_for", ()))
    backoff = float(option("retry_backoff", 0) or 0)
    longest = int(option("retry_backoff_max", 600))
    jitter = option("retry_jitter", True)
    retry_kwargs = option("retry_kwargs", None) or {}

    def retry_options() -> dict[str, Any]:
        request, chosen = task.request, dict(retry_kwargs)
        if backoff:
            chosen["countdown"] = get_exponential_backoff_interval(
                factor=int(max(1.0, backoff)), retries=request.retries, maximum=longest, full_jitter=jitter
            )
        if request._max_retries is not None:
            chosen["max_retries"] = request._max_retries
        return chosen

    @wraps(task.run)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return task._orig_run(*args, **kwargs)
        except passed_on:
            raise
        except retried as exc:
            raise task.retry(exc=exc, **retry_options())  # noqa: B904 (it may be `exc` itself)

    task._orig_run, task.run = task.run, run  # type: ignore[method-assign]
