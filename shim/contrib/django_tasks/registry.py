"""The core app behind a backend. Django keeps no list of its tasks, so each is imported when first named."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from shim.contrib.django_tasks import record
from shim.contrib.django_tasks.framework import base
from shim.core.interface.process import reentrant_lock
from shim.core.interface.queue import App, Middleware, Outgoing, Task

SENDING: ContextVar[record.Sent | None] = ContextVar("shim_django_sending", default=None)
DECLARED: set[str] = set()
"""The paths of the tasks that this process has imported."""

log = logging.getLogger("shim.worker")
_lock = reentrant_lock()


def find_task(path: str) -> "base.Task[..., Any] | None":
    """Only a Django task is ever found, so a job cannot name any other function."""
    if "__main__" in path.split("."):  # Importing such a module would run a program.
        return None
    try:
        found = resolve_name(path)
    except (AttributeError, ValueError):
        return None
    except ImportError as error:
        if not f"{path}.".startswith(f"{error.name}."):
            log.exception("%s cannot be imported", path)
        return None
    return found if isinstance(found, base.Task) and found.module_path == path else None


class _Tasks(dict[str, Task[..., Any]]):
    def __init__(self, app: App) -> None:
        super().__init__(app.tasks)
        self._app = app

    def get(self, name: str, default: Any = None) -> Any:
        if super().get(name) is None and (task := find_task(name)):
            from shim.contrib.django_tasks import execute

            with _lock.get():
                if super().get(name) is None:
                    native = self._app.task(name=name)(execute.body_of(task))
                    native.on_failure(partial(execute.fail_unless_told, task))
        return super().get(name, default)

    def __iter__(self) -> Iterator[str]:
        """A worker lists its tasks for `shim doctor`."""
        for name in list(DECLARED):
            self.get(name)
        return super().__iter__()

    def __contains__(self, name: object) -> bool:
        return self.get(str(name)) is not None

    def __missing__(self, name: str) -> Task[..., Any]:
        found: Task[..., Any] | None = self.get(name)
        if found is None:
            raise KeyError(name)
        return found


class _Header(Middleware):
    @contextmanager
    def enqueue(self, jobs: list[Outgoing]) -> Iterator[None]:
        if sent := SENDING.get():
            jobs[0].headers[record.HEADER] = sent
        yield


def serving_django(app: App) -> App:
    with _lock.get():
        if not isinstance(app.tasks, _Tasks):
            app.tasks = _Tasks(app)
            app.use(_Header())
    return app


@cache
def own_app(url: str, namespace: str) -> App:
    """Django makes a backend for each thread, and they all share this."""
    return App(url, namespace)


def named_app(path: str) -> App:
    try:
        found = resolve_name(path.strip())
    except (ImportError, AttributeError, ValueError) as error:
        raise ImproperlyConfigured(f"The TASKS option APP, {path!r}, cannot be imported: {error}.") from error
    app = found if isinstance(found, App) else getattr(found, "native", None)
    if not isinstance(app, App):
        raise ImproperlyConfigured(f"The TASKS option APP must name a shim App or Celery, not {found!r}.")
    return app
