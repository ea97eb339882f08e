"""Threads for sync code. Unlike an executor's, they never keep a stopping process alive."""

import asyncio
import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable
from typing import Any

_Work = tuple[Callable[[], Any], "asyncio.Future[tuple[Any, BaseException | None]]"]


def raise_in(thread: int, error: type[BaseException] | None) -> None:
    """Raise in another thread when it next runs Python code. None takes that back."""
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error and ctypes.py_object(error))


class Threads:
    """As many as there are calls at once. Use it from one event loop."""

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[_Work | None] = queue.SimpleQueue()
        self._threads = self._busy = 0

    async def run(self, function: Callable[..., Any], *args: Any) -> Any:
        context = contextvars.copy_context()
        done: asyncio.Future[tuple[Any, BaseException | None]] = asyncio.get_running_loop().create_future()
        self._busy += 1
        if self._busy > self._threads:
            self._threads += 1
            threading.Thread(target=self._serve, name=f"shim-task-{self._threads}", daemon=True).start()
        self._work.put((lambda: context.run(function, *args), done))
        value, error = await done
        if error is None:
            return value
        raise error

    def _serve(self) -> None:
        while work := self._work.get():
            self._perform(*work)
            del work

    def _perform(self, function: Callable[[], Any], done: "asyncio.Future[Any]") -> None:
        ending: tuple[Any, BaseException | None]
        try:
            ending = function(), None
        except BaseException as error:
            ending = None, error
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            done.get_loop().call_soon_threadsafe(self._deliver, done, ending)

    def _deliver(self, done: "asyncio.Future[Any]", ending: object) -> None:
        self._busy -= 1
        if not done.done():
            done.set_result(ending)

    def close(self) -> None:
        for _ in range(self._threads):
            self._work.put(None)
