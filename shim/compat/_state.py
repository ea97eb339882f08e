"""Which app and which task are current."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from shim import compat
from shim.compat.local import Proxy
from shim.compat.utils.threads import LocalStack

if TYPE_CHECKING:
    from shim.compat._typing import CurrentApp, CustomTask
    from shim.compat.app.base import Celery
    from shim.compat.app.task import Task

_Finalizer = TypeVar("_Finalizer", bound=Callable[["Celery"], object])


class _TLS(threading.local):
    current_app: Celery | None = None


default_app: Celery | None = None
_tls = _TLS()
_latest_current_app: Celery | None = None
_apps: weakref.WeakSet[Celery] = weakref.WeakSet()
_on_app_finalizers: dict[Callable[[Celery], object], None] = {}  # The keys are an ordered set.
_task_join_will_block = False

_task_stack = LocalStack()
push_current_task = _task_stack.push
pop_current_task = _task_stack.pop


def connect_on_app_finalize(callback: _Finalizer) -> _Finalizer:
    """Have every app call `callback(app)` as it is finalized."""
    _on_app_finalizers[callback] = None
    return callback


def _announce_app_finalized(app: Celery) -> None:
    for callback in list(_on_app_finalizers):
        callback(app)


def _set_task_join_will_block(blocks: bool) -> None:
    global _task_join_will_block
    _task_join_will_block = blocks


def task_join_will_block() -> bool:
    """Whether waiting for a result here would hold up a worker's slot."""
    return _task_join_will_block


def set_default_app(app: Celery | None) -> None:
    global default_app
    default_app = app


def _set_current_app(app: Celery | None) -> None:
    global _latest_current_app
    _tls.current_app = _latest_current_app = app


@functools.cache
def _fallback_app() -> Celery:
    # Everything that an app is made of imports this module, so the class comes from the package's exports.
    loader = os.environ.get("CELERY_LOADER") or "default"
    return compat.Celery("default", fixups=[], set_as_current=False, loader=loader)


def get_current_app() -> Celery:
    """This thread's app, else the default one, else the one that any thread last made current.

    Without the last step, `AsyncResult(id)` in a web server's thread would ask an app with no settings.
    """
    return _tls.current_app or default_app or _latest_current_app or _fallback_app()


def app_or_default(app: Celery | None = None) -> Celery:
    return get_current_app() if app is None else app


def get_current_task() -> Task | None:
    task: Task | None = _task_stack.top
    return task


def get_current_worker_task() -> Task | None:
    """The innermost task that a worker (or `apply`) is running, passing over direct calls."""
    for task in reversed(_task_stack.stack):
        if not task.request.called_directly:
            return task  # type: ignore[no-any-return]
    return None


def _register_app(app: Celery) -> None:
    _apps.add(app)


def _deregister_app(app: Celery) -> None:
    global _latest_current_app
    _apps.discard(app)
    if _latest_current_app is app:
        _latest_current_app = None


def _get_active_apps() -> weakref.WeakSet[Celery]:
    return _apps


current_app = cast("CurrentApp", Proxy(get_current_app))
current_task = cast("CustomTask[..., Any, Any]", Proxy(get_current_task))
