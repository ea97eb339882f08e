"""Enters an app's lifespan, whichever way it was written."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any

from shim.core.errors import ConfigError


def context_of(function: Callable[[], Any] | None) -> Any:
    """A context manager, sync or async."""
    if function is None:
        return contextlib.nullcontext()
    if inspect.isasyncgenfunction(function):
        return contextlib.asynccontextmanager(function)()
    if inspect.isgeneratorfunction(function):
        return contextlib.contextmanager(function)()
    context = function()
    if inspect.iscoroutine(context):
        context.close()
    if not hasattr(context, "__enter__") and not hasattr(context, "__aenter__"):
        raise ConfigError("The app's lifespan must `yield` once, between its set-up and its clean-up.")
    return context


def enter(function: Callable[[], Any] | None, stack: contextlib.ExitStack, wait: Callable[[Any], Any]) -> Any:
    """From sync code, until `stack` closes. `wait` runs a coroutine to its end."""
    context = context_of(function)
    if hasattr(context, "__enter__"):
        return stack.enter_context(context)
    resources = wait(context.__aenter__())
    stack.callback(lambda: wait(context.__aexit__(None, None, None)))
    return resources
