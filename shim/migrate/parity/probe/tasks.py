"""Notes which tasks real Celery registers, and whose bodies run. A mocked call runs none."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

from . import journal

_watched: WeakSet[type] = WeakSet()


def watch(module: ModuleType) -> None:
    """Celery binds every task to its app, however the task was declared."""
    bind = module.Task.bind.__func__

    @functools.wraps(bind)
    def bind_and_watch(task: type[Any], app: object) -> object:
        if isinstance(task.name, str) and not task.__module__.startswith("celery."):
            journal.note("task", task.name)
            if task not in _watched:
                _watched.add(task)
                _watch_body(task)
        return bind(task, app)

    module.Task.bind = classmethod(bind_and_watch)


def _watch_body(task: type[Any]) -> None:
    declared = inspect.getattr_static(task, "run")
    is_static = isinstance(declared, staticmethod)
    body = declared.__func__ if is_static else declared
    if not isinstance(body, FunctionType):
        body, is_static = task.run, True
    watched = _noting(task.name, body)
    for attribute in ("run", "__wrapped__"):
        if inspect.getattr_static(task, attribute, None) is declared:
            setattr(task, attribute, staticmethod(watched) if is_static else watched)


def _noting(name: str, body: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(body)
    def run(*args: object, **kwargs: object) -> object:
        journal.note("exercised", name)
        return body(*args, **kwargs)

    @functools.wraps(body)
    async def run_async(*args: object, **kwargs: object) -> object:
        journal.note("exercised", name)
        return await body(*args, **kwargs)

    return run_async if inspect.iscoroutinefunction(body) else run


def register_the_rest() -> None:
    """After the tests, load the task modules that a worker would. No test may have needed them."""
    journal.note_libraries()
    state = sys.modules.get("celery._state")
    if not journal.WATCH_TASKS or not state:
        return
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # Django's checks may use the database.
    for app in list(state._get_active_apps()) or [state.get_current_app()]:
        for step in (app.finalize, functools.partial(_import_tasks, app)):
            try:
                step()
            except Exception as error:
                journal.note("unloaded", f"{type(error).__name__}: {error}")


def _import_tasks(app: Any) -> None:
    app.loader.import_default_modules()
