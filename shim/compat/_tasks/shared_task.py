"""`@shared_task`: a task of every app, present and future."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from shim.compat import _state
from shim.compat._tasks.catalog import Definition
from shim.compat._tasks.decorator import decorate
from shim.compat.local import Proxy
from shim.core.interface.queue import NameGuard

if TYPE_CHECKING:
    from shim.compat._tasks.decorator_types import Decorator
    from shim.compat.app.base import Celery
    from shim.compat.app.task import Task

_guard = NameGuard()
_by_name: dict[str, _Shared] = {}


class _Shared:
    def __init__(self, definition: Definition) -> None:
        self.names: weakref.WeakKeyDictionary[Celery, str] = weakref.WeakKeyDictionary()
        self.define(definition)

    def define(self, definition: Definition) -> None:
        self.definition = definition
        self.made_beside = weakref.ref(_state.get_current_app())
        self.older_apps = weakref.WeakSet(_state._get_active_apps())

    def join(self, app: Celery) -> None:
        if app not in self.names:
            self.names[app] = app._catalog.adopt(self.definition)

    def current(self) -> Task:
        app = _state.get_current_app()
        tasks = app.tasks
        if app not in self.names:  # It was closed before this task was declared.
            self.join(app)
        return tasks[self.names[app]]

    def is_made_again_by(self, definition: Definition) -> bool:
        """An app factory that declares shared tasks runs the same `def` once for each app."""
        first, second = (getattr(each.fun, "__code__", each.fun) for each in (self.definition, definition))
        has_new_app = any(app not in self.older_apps for app in _state._get_active_apps())
        return first is second and (has_new_app or self.made_beside() is not _state.get_current_app())


def _declare(fun: Callable[..., object], options: dict[str, Any]) -> Proxy:
    definition = Definition.here(fun, options)
    name = options.get("name") or f"{fun.__module__}.{fun.__name__}"
    shared = _by_name.get(name)
    if not (shared and shared.is_made_again_by(definition)):
        _guard.claim(name, definition.origin)
    if shared:
        shared.define(definition)
    else:
        shared = _Shared(definition)
        for app in list(_state._get_active_apps()):
            if app._finalizing:
                shared.join(app)
        _by_name[name] = shared
        _state.connect_on_app_finalize(shared.join)
    return Proxy(shared.current)


def _shared_task(*args: Any, **options: Any) -> object:
    return decorate(lambda fun: _declare(fun, options), args, options)


shared_task = cast("Decorator", _shared_task)
