"""Turning a function into a task."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from shim.compat.utils.functional import head_from_fun
from shim.core.interface.queue import as_written
from shim.interop.priority import check_lane
from shim.interop.support import check_task_options
from shim.interop.task_options import TaskOptions

if TYPE_CHECKING:
    from shim.compat.app.base import Celery
    from shim.compat.app.task import Task


def decorate(
    declare: Callable[[Callable[..., object]], object], args: tuple[object, ...], options: dict[str, Any]
) -> object:
    """Serve both `@task` and `@task(...)`."""
    check_task_options(options)
    check_lane(options.get("priority"))
    if options.get("shim_options") is not None:
        declare = partial(_declare_with_shim_options, declare, options)
    if not args:
        return declare
    if len(args) > 1 or not callable(args[0]):
        raise TypeError(
            f"A task decorator takes one function, and options by keyword, such as name=. Got {args!r}."
        )
    return declare(args[0])


def _declare_with_shim_options(
    declare: Callable[[Callable[..., object]], object], options: dict[str, Any], fun: Callable[..., object]
) -> object:
    """A task is made at its first use, but a wrong option should fail where it is written."""
    run = partial(fun, None) if options.get("bind") else fun
    TaskOptions(options.get("name") or fun.__name__, run, options["shim_options"])
    return declare(fun)


def task_from(app: Celery, fun: Callable[..., object], name: str, options: dict[str, Any]) -> Task:
    """An instance of a class of its own. Each option, known or not, is an attribute of that class."""
    attributes = dict(options)
    base = attributes.pop("base", None) or app.Task
    bind = attributes.pop("bind", False)
    body = fun
    if attributes.pop("pydantic", False):
        from shim.compat._tasks.pydantic import with_validation

        body, attributes["_takes_models"] = with_validation(app, fun, name, options), True
    run = body if bind else staticmethod(body)
    namespace = {
        "run": run,
        "_app": app,
        "__doc__": fun.__doc__,
        "__module__": fun.__module__,
        "__annotations__": as_written(fun),
        "__header__": staticmethod(head_from_fun(fun, bound=bind)),
        "__wrapped__": run,
        **attributes,
        "name": name,
    }
    task: Task = type(fun.__name__, (base,), namespace)()
    task.__qualname__ = getattr(fun, "__qualname__", fun.__name__)
    return task


def wrap_body(task: Task, options: dict[str, Any]) -> None:
    if isinstance(task.throws, type):  # `throws=(KeyError)` is no tuple, and works in Celery.
        task.throws = (task.throws,)
    if inspect.iscoroutinefunction(task.run):
        from shim.compat._tasks.coroutines import block_when_traced

        block_when_traced(task)
    if options.get("autoretry_for") or getattr(task, "autoretry_for", None):
        from shim.compat.app.autoretry import add_autoretry_behaviour

        add_autoretry_behaviour(task, **options)
