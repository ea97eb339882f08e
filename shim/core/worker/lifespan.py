"""Enters an app's lifespan, whichever way it was written."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any


def context_of(function: Callable[[], Any] | None) -> Any:
    """A context manager, sync or async."""
    if function is None:
        return contextlib.nullcontext()
    if inspect.isasyncgenfunction(function):
        return contextlib.asynccontextmanager(function)()
    if inspect.isgeneratorfunction(function):
        return contextlib.contextmanager(function)()
    return function()
