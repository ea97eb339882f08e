"""Makes Celery's result backends wait out an outage when a job stores a state."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from celery.backends.base import Backend
from kombu.exceptions import EncodeError

from shim.core.interface.queue import patiently
from shim.core.interface.redis import Fault, driver
from shim.core.interface.runner import UNKNOWN_TASK_PATIENCE
from shim.interop import bodies, gateway

T = TypeVar("T")

_PAUSE = 1.0

log = logging.getLogger("celery.worker")


class BackendWait:
    """One attempt's wait for its result backend. It lasts as long as a standalone worker keeps trying."""

    def __init__(self, task_id: str) -> None:
        self.task_id = task_id
        self.has_failed = False
        """Whether the backend has raised an error that waiting did not cure."""
        self._give_up_at: float | None = None

    def run(self, work: Callable[[], T]) -> T:
        return patiently(work, errors=Exception, report=self._report, pause=_PAUSE)

    def _report(self, error: Exception) -> None:
        if not _is_outage(error):
            self.has_failed |= not isinstance(error, EncodeError)
            raise error
        if self._give_up_at is None:
            self._give_up_at = time.monotonic() + UNKNOWN_TASK_PATIENCE
            # The error's text is left out, because it may quote a URL.
            log.warning("The result backend is away (%s). %s waits.", type(error).__name__, self.task_id)
        elif time.monotonic() > self._give_up_at:
            self.has_failed = True
            raise error


WAIT: ContextVar[BackendWait | None] = ContextVar("shim.backend_wait", default=None)


def make_patient(backend: Backend) -> None:
    """Celery's tracer calls the backend itself, so this instance gets wrappers. They act only in a job."""
    if getattr(backend, "_shim_waits", False):
        return
    store, subscribe = backend.store_result, backend.on_task_call

    def store_result(task_id: str, result: Any, state: str, *args: Any, **kwargs: Any) -> object:
        work, wait = partial(store, task_id, result, state, *args, **kwargs), WAIT.get()
        if wait:
            bodies.refuse_repeats(result, backend.serializer)
        return wait.run(work) if wait else work()

    def on_task_call(producer: object, task_id: str) -> object:
        """On the gevent pool, each send first subscribes to its result."""
        work, wait = partial(subscribe, producer, task_id), WAIT.get()
        with gateway.untimed_if_own(task_id):
            return wait.run(work) if wait else work()

    backend.store_result, backend.on_task_call, backend._shim_waits = store_result, on_task_call, True


def _is_outage(error: BaseException) -> bool:
    """Whether waiting may cure it. A library that raised it has been imported."""
    if isinstance(error, driver.redis.RedisError):
        return driver.fault(error) in (Fault.BROKEN, Fault.NOT_NOW)
    if (sqlalchemy := sys.modules.get("sqlalchemy.exc")) and isinstance(error, sqlalchemy.DBAPIError):
        cannot_connect = isinstance(error, sqlalchemy.OperationalError) and error.statement is None
        return cannot_connect or bool(error.connection_invalidated)
    if (django := sys.modules.get("django.db")) and isinstance(error, django.Error):
        return _close_broken_django_connections()
    return error.__cause__ is not None and _is_outage(error.__cause__)


def _close_broken_django_connections() -> bool:
    """Django opens a new connection only once the old one is closed. False if none was broken."""
    from django.db import connections

    broken = [
        database
        for database in connections.all(initialized_only=True)
        if database.errors_occurred and (database.connection is None or not database.is_usable())
    ]
    for database in broken:
        database.close()
    return bool(broken)
