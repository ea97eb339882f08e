"""Ends a call's time limits with its body. Celery's tracer goes on to store, send and call hooks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

_limits: ContextVar[ExitStack] = ContextVar("shim.time_limits")


class _Body:
    def __init__(self, run: Callable[..., object]) -> None:
        self._run = run

    def __call__(self, /, *args: Any, **kwargs: Any) -> object:
        try:
            return self._run(*args, **kwargs)
        finally:
            if limits := _limits.get(None):
                limits.close()


@contextmanager
def until_the_body_ends(
    tracer: Callable[..., object], *limits: AbstractContextManager[object]
) -> Iterator[None]:
    """Enter the limits, and leave them as soon as the body that `tracer` calls has ended."""
    _wrap_body(tracer)
    with ExitStack() as entered:
        token = _limits.set(entered)
        try:
            for limit in limits:
                entered.enter_context(limit)
            yield
        finally:
            _limits.reset(token)


def _wrap_body(tracer: Callable[..., object]) -> None:
    """The tracer has no hook here. A wrapper on the task itself would also surround its direct calls."""
    traces = inspect.unwrap(tracer)
    if not inspect.isfunction(traces):
        return
    # An agent that hides Celery's function leaves the limits around all of it, as they are on Celery.
    cell = dict(zip(traces.__code__.co_freevars, traces.__closure__ or (), strict=True)).get("fun")
    if cell is not None and not isinstance(cell.cell_contents, _Body):
        cell.cell_contents = _Body(cell.cell_contents)
