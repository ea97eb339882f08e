"""Notes which tasks real Celery registers, and whose bodies run. A mocked call runs none."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

from . import journal

_watched: WeakSet[object] = WeakSet()


def watch(module: ModuleType) -> None:
    """Celery binds the class of every task that it registers, however the task was declared."""
    bind = module.Task.bind.__func__

    @functools.wraps(bind)
    def bind_and_watch(kind: type[Any], app: Any) -> object:
        if not kind.__module__.startswith("celery."):
            for task in list(getattr(app, "_tasks", {}).values()):
                if type(task) is kind:
                    _watch_task(task)
        return bind(kind, app)

    module.Task.bind = classmethod(bind_and_watch)


def _watch_task(task: Any) -> None:
    journal.note("task", task.name)
    declared = inspect.getattr_static(task, "run")
    body = declared.__func__ if isinstance(declared, staticmethod) else declared
    if not isinstance(body, FunctionType) or body in _watched:
        return
    if "run" in vars(task):  # `autoretry_for` has wrapped it.
        task.run = _noting(body, task.name)
        return
    # The class keeps the body, so that a test which patches it there still has its way.
    watched = _noting(body, None) if body is declared else staticmethod(_noting(body, task.name))
    for attribute in ("run", "__wrapped__"):
        if inspect.getattr_static(task, attribute, None) is declared:
            setattr(type(task), attribute, watched)


def _noting(body: Callable[..., Any], name: str | None) -> Callable[..., Any]:
    """Without a name it is a method, which several tasks may share."""

    def note(args: tuple[Any, ...]) -> None:
        if isinstance(ran := name or (args and getattr(args[0], "name", None)), str):
            journal.note("exercised", ran)

    def run(*args: object, **kwargs: object) -> object:
        note(args)
        return body(*args, **kwargs)

    async def run_async(*args: object, **kwargs: object) -> object:
        note(args)
        return await body(*args, **kwargs)

    watched = functools.wraps(body)(run_async if inspect.iscoroutinefunction(body) else run)
    with suppress(NameError):  # Python 3.14 evaluates the annotations here.
        vars(watched)["__signature__"] = inspect.signature(body)
    _watched.add(watched)
    return watched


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
