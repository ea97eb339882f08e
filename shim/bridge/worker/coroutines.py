"""`async def` tasks under Celery's tracer, which knows nothing of them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from celery import Task, _state
from celery.utils.threads import get_ident

from shim.bridge.worker.results import make_patient
from shim.core.interface.queue import is_loop_running
from shim.interop.coroutines import AnyCoroutine

FINISH: ContextVar[Callable[[AnyCoroutine], object] | None] = ContextVar("shim.finish", default=None)
"""While a job is traced: runs its body to the end, within its limits."""

_owner: ContextVar[Hashable] = ContextVar("shim.stack_owner", default=None)


def block_when_traced(task: Task) -> None:
    """Await the body inside `run`, so that a `__call__` override and autoretry surround all of it."""
    name = "_orig_run" if hasattr(task, "_orig_run") else "run"  # Autoretry keeps the body there.
    start = getattr(task, name)

    @wraps(start)
    def run(*args: Any, **kwargs: Any) -> object:
        value, finish, request = start(*args, **kwargs), FINISH.get(), task.request
        if not (finish and inspect.iscoroutine(value)):
            return value
        if request.called_directly or request.is_eager or is_loop_running():
            return value
        with _carrying_request(task):
            return finish(_with_patient_backend(task, value))

    setattr(task, name, run)


async def _with_patient_backend(task: Task, body: AnyCoroutine) -> object:
    make_patient(task.backend)  # The loop's thread has a backend of its own.
    return await body


@contextmanager
def _carrying_request(task: Task) -> Iterator[None]:
    """Celery keeps the current task and request for each thread. Here they go wherever this context goes."""
    stacks = [(stack, list(stack.stack)) for stack in (_state._task_stack, task.request_stack)]
    token = _owner.set(object())
    try:
        for stack, items in stacks:
            stack.__ident_func__ = _owner_or_thread
            for item in items:
                stack.push(item)
        yield
    finally:
        for stack, _ in stacks:
            stack.__release_local__()
        _owner.reset(token)


@contextmanager
def as_current(task: Task, request: object) -> Iterator[None]:
    """For a native task's body, which may share its thread with other jobs."""
    with _carrying_request(task):
        _state._task_stack.push(task)
        task.request_stack.push(request)
        yield


def _owner_or_thread() -> Hashable:
    return _owner.get() or get_ident()
