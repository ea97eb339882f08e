"""Runs a body so that the app's guest sees it begin and end.

The guest's code may block, and may set context variables for the body. So it runs in a sync body's own
thread, and off the event loop for an async one.
"""

import contextvars
import inspect
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any

from shim.core.worker.attempt import Attempt
from shim.core.worker.native import databases

if TYPE_CHECKING:
    from shim.core.api.guest import Observer


class ObservedBody:
    def __init__(
        self, attempt: Attempt, observer: "Observer", will_retry: Callable[[BaseException], bool]
    ) -> None:
        self._attempt, self._observer, self._will_retry = attempt, observer, will_retry
        self._before = contextvars.copy_context()
        self._context: contextvars.Context | None = None
        """Set once the body proves to be a coroutine. It has what the observer's `begin` set."""

    async def run(self, body: Callable[[], Any], is_async: bool) -> Any:
        if is_async:
            self._context = contextvars.copy_context()
            await self._aside(self._observer.begin)
        watched = partial(self._await if is_async else self._call, body)
        try:
            value = await self._attempt.host.run_body(
                self._attempt, databases.tended(self._attempt, watched), is_async
            )
        except BaseException as error:
            if self._context is not None:
                await self._aside(self._end_with, error)
            raise
        if self._context is not None:
            await self._aside(self._observer.succeeded, value)
        return value

    async def _aside(self, function: Callable[..., None], *args: Any) -> None:
        assert self._context is not None
        await self._attempt.host.call(databases.tended(self._attempt, self._context.run), function, *args)

    def _call(self, body: Callable[[], Any]) -> Any:
        self._observer.begin()
        try:
            with self._observer.as_current():
                value = body()
        except BaseException as error:
            self._end_with(error)
            raise
        if inspect.iscoroutine(value):  # It is from an `async def` behind a plain decorator.
            self._context = contextvars.copy_context()
            return self._await(lambda: value)
        self._observer.succeeded(value)
        return value

    async def _await(self, body: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        assert self._context is not None
        for variable, value in self._context.items():
            if variable not in self._before or self._before[variable] is not value:
                variable.set(value)
        with self._observer.as_current():
            return await body()

    def _end_with(self, error: BaseException) -> None:
        self._observer.raised(error, self._will_retry(error))
