"""Which definition holds each of an app's task names, and when it becomes a task.

A task is made on first use, or when the app is finalized, because making it reads the settings.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shim.compat import _state
from shim.compat._tasks import decorator
from shim.compat.local import PromiseProxy, maybe_evaluate
from shim.core.interface.process import reentrant_lock
from shim.core.interface.queue import NameGuard, Origin

if TYPE_CHECKING:
    from shim.compat.app.base import Celery
    from shim.compat.app.task import Task


@dataclass(eq=False)
class Definition:
    fun: Callable[..., object]
    options: dict[str, Any]
    origin: Origin

    @classmethod
    def here(cls, fun: Callable[..., object], options: dict[str, Any]) -> Definition:
        options = {key: value for key, value in options.items() if key not in ("shared", "lazy", "filter")}
        return cls(fun, options, Origin.here(fun.__module__))

    def name_in(self, app: Celery) -> str:
        return self.options.get("name") or app.gen_task_name(self.fun.__name__, self.fun.__module__)


class Catalog:
    def __init__(self, app: Celery) -> None:
        self.app = app
        self.guard: NameGuard = getattr(app._tasks, "guard", None) or NameGuard()
        self.lock = reentrant_lock()
        self._pending: list[PromiseProxy] = []
        self._borrowed: set[str] = set()

    def declare(self, fun: Callable[..., object], options: dict[str, Any]) -> Task | PromiseProxy:
        """`@app.task`."""
        definition = Definition.here(fun, options)
        name = definition.name_in(self.app)
        self._claim(name, definition)
        if options.get("shared", True):
            _state.connect_on_app_finalize(lambda other: other._catalog.borrow(definition))
        return self._promise(name, definition, options)

    def declare_twin(self, fun: Callable[..., object], options: dict[str, Any]) -> Any:
        """The Celery task that stands for a native one, which has claimed the name already."""
        return self._promise(options["name"], Definition.here(fun, options), options)

    def _promise(self, name: str, definition: Definition, options: dict[str, Any]) -> Task | PromiseProxy:
        def make() -> Task:
            task = self._make(name, definition)
            return options["filter"](task) if options.get("filter") else task

        if self.app._finalizing or not options.get("lazy", True):
            return make()
        self._pending.append(PromiseProxy(make, __doc__=definition.fun.__doc__))
        return self._pending[-1]

    def adopt(self, definition: Definition) -> str:
        """A `@shared_task`, which is as much this app's own as any other's."""
        name = definition.name_in(self.app)
        self._claim(name, definition)
        self._make(name, definition)
        return name

    def borrow(self, definition: Definition) -> None:
        """Another app's task. It only fills a name that this app does not use itself."""
        name = definition.name_in(self.app)
        if name not in self.app._tasks:
            self._make(name, definition)
            self._borrowed.add(name)

    def make_pending(self) -> None:
        while self._pending:
            maybe_evaluate(self._pending[0])
            self._pending.pop(0)

    def _claim(self, name: str, definition: Definition) -> None:
        if not name.startswith("celery."):  # An application may bring its own version of a built-in task.
            self.guard.claim(name, definition.origin)

    def _make(self, name: str, definition: Definition) -> Task:
        app = self.app
        if not app._finalizing and not app.autofinalize:
            raise RuntimeError(
                "The app is not finalized, and autofinalize is off. Call app.finalize() first."
            )
        # This comes before the lock, which another thread may need while it loads the settings.
        app.conf.finalize()
        with self.lock.get():
            if name not in app._tasks or name in self._borrowed:
                self._borrowed.discard(name)
                task = decorator.task_from(app, definition.fun, name, definition.options)
                task.bind(app)
                decorator.wrap_body(task, definition.options)
                app._tasks[name] = task
            return app._tasks[name]
