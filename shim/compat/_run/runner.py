"""Runs Celery calls with compat's tracer."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from shim.compat._mode.alias.quiet import warn_if_monitoring_is_blind
from shim.compat._run.call import StandaloneCall
from shim.compat.app import trace
from shim.compat.app.task import Task
from shim.compat.utils.imports import symbol_by_name
from shim.compat.utils.nodenames import default_nodename
from shim.compat.utils.time import rate
from shim.interop.as_native import celery_task
from shim.interop.runner import CeleryRunner
from shim.interop.task_options import register_aliases

if TYPE_CHECKING:
    from shim.compat.app.base import Celery
    from shim.compat.worker.request import Request
    from shim.core.interface.queue import Delivery


# Senders import these only on demand. A worker cannot wait, since a deploy may replace or delete its files.
_NEEDED_BY_JOBS = (
    "kombu.messaging",
    "shim.compat._run.eager",
    "shim.interop.coroutines",
    "shim.compat.app.control",
    "shim.compat.canvas._runtime.continuation",
    "shim.compat.canvas._runtime.join",
    "shim.compat.canvas._runtime.replace",
    "shim.compat.canvas._runtime.unlock",
    "shim.interop.decompress",
    "shim.interop.typed.observer",
)


class Prepared(NamedTuple):
    """What is worked out once for each task."""

    task: Task
    tracer: Callable[..., trace.trace_ok_t]
    request_class: type[Request]


class StandaloneRunner(CeleryRunner[StandaloneCall]):
    app: Celery

    def __init__(self, app: Celery) -> None:
        super().__init__(app, default_nodename(None))
        self._prepared: dict[str, Prepared] = {}

    def prepare(self) -> None:
        for name in _NEEDED_BY_JOBS:
            import_module(name)
        warn_if_monitoring_is_blind()
        register_aliases(self.app)
        self.check_retention()
        _ = self.accept, self.app.backend, self.app.priorities.direction
        for task in list(self.app.tasks.values()):
            self._prepare(task)
            rate(task.rate_limit)

    def _prepare(self, task: Task) -> Prepared:
        prepared = self._prepared.get(task.name)
        if prepared is None or prepared.task is not task:
            tracer = trace.build_tracer(task.name, task, self.app.loader, self.hostname, app=self.app)
            prepared = self._prepared[task.name] = Prepared(task, tracer, symbol_by_name(task.Request))
        return prepared

    @cached_property
    def _stand_in(self) -> Task:
        stand_in: Task = type("unknown", (Task,), {"name": "unknown"})()
        stand_in.bind(self.app)
        return stand_in

    def read(self, delivery: Delivery, *, with_task: bool = True) -> StandaloneCall:
        task = self.app.tasks.get(delivery.name) if with_task else None
        is_known = with_task and celery_task(self.app, delivery.name) is not None
        return StandaloneCall(self, delivery, self._prepare(task or self._stand_in), is_known)

    def per_second(self, rate_limit: str | float) -> float:
        return rate(rate_limit)
