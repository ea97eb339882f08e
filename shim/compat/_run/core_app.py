"""The core `App` beneath a `Celery`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

from shim.compat import _state, signals
from shim.core.interface.queue import App
from shim.interop import messages
from shim.interop.support import check_settings
from shim.interop.typed.native_app import NativeApp
from shim.interop.typed.protocols import TaskLibrary

if TYPE_CHECKING:
    from shim.compat._run.runner import StandaloneRunner
    from shim.compat._tasks.context import Context
    from shim.compat.app.base import Celery
    from shim.compat.app.task import Task
    from shim.core.interface.queue import Rule
    from shim.core.interface.runner import Runner


class _Runners(dict[str, "Runner"]):
    """Each runner is imported when it is first asked for, which a process that only sends never does."""

    def __init__(self, app: Celery) -> None:
        self._app = app

    def __missing__(self, kind: str) -> Runner:
        if kind == messages.KIND:
            from shim.compat._run.runner import StandaloneRunner

            return self.setdefault(kind, StandaloneRunner(self._app))
        if kind == "chord":
            from shim.compat.canvas._runtime.join import JoinRunner

            return self.setdefault(kind, JoinRunner(self._app))
        raise KeyError(kind)

    def rules(self) -> dict[str, Rule]:
        return cast("StandaloneRunner", self[messages.KIND]).rules()

    def get(self, kind: str) -> Runner | None:  # type: ignore[override]
        return self[kind] if kind in self or kind in (messages.KIND, "chord") else None


@contextmanager
def _as_current(task: Task, request: Context) -> Iterator[None]:
    _state.push_current_task(task)
    task.request_stack.push(request)
    try:
        yield
    finally:
        task.request_stack.pop()
        _state.pop_current_task()


def native_app(app: Celery) -> App:
    check_settings(app.conf)
    native = NativeApp(app, app._catalog.declare_twin, TaskLibrary(signals, _as_current))
    native.names = app._catalog.guard  # One name cannot belong to a task of each kind.
    runners = native.runners = _Runners(app)
    native.other_rules = runners.rules
    return native
