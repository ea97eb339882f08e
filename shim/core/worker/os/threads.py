"""Threads for sync code. Unlike an executor's, they never keep a stopping process alive."""

import asyncio
import contextlib
import contextvars
import queue
import signal
import threading
from collections.abc import Callable
from typing import Any

INTERRUPT = signal.SIGURG
"""It wakes the main thread from a system call. Programs have no other use for it."""

_Ending = tuple[Any, BaseException | None]
_Work = tuple[Callable[[], Any], "asyncio.Future[_Ending]"]


def raise_in(thread: int, error: type[BaseException]) -> None:
    """Raise in another thread when it next runs Python code."""
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error))


class Interruptible:
    """A call in which another thread may raise `error`. That lands inside the call, and never after it."""

    __slots__ = ("_armed", "_error", "_function", "_is_raised", "_is_wanted", "_thread")

    def __init__(self, function: Callable[[], Any], error: type[BaseException]) -> None:
        self._function = function
        self._error = error
        self._armed = threading.Lock()
        self._is_wanted = True
        self._is_raised = False
        self._thread = 0

    def interrupt(self, error: type[BaseException] | None = None) -> bool:
        """True if it found the call running."""
        self._error, self._is_wanted = error or self._error, False
        if self._thread and self._armed.acquire(blocking=False):
            try:
                raise_in(self._thread, self._error)
            finally:
                self._is_raised = True
        return self._is_raised

    def run(self) -> Any:
        try:
            self._thread = threading.get_ident()
            if not self._is_wanted:
                raise self._error
            return self._function()
        finally:
            if not self._armed.acquire(blocking=False):
                # The exception has been raised, or is about to be, and must land in here.
                while not self._is_raised:
                    threading.Event().wait(0.001)
                for _ in range(10):
                    threading.Event().wait(0.001)


class Threads:
    """As many as there are calls at once. Use it from one event loop."""

    def __init__(self) -> None:
        self._work: queue.SimpleQueue[_Work | None] = queue.SimpleQueue()
        self._threads = self._busy = 0

    async def run(self, function: Callable[..., Any], *args: Any) -> Any:
        value, error = await self.start(function, *args)
        if error is None:
            return value
        raise error

    def start(self, function: Callable[..., Any], *args: Any) -> "asyncio.Future[_Ending]":
        context = contextvars.copy_context()
        done: asyncio.Future[_Ending] = asyncio.get_running_loop().create_future()
        self._busy += 1
        if self._busy > self._threads:
            self._threads += 1
            threading.Thread(target=self._serve, name=f"shim-task-{self._threads}", daemon=True).start()
        self._work.put((lambda: context.run(function, *args), done))
        return done

    def _serve(self) -> None:
        while work := self._work.get():
            self._perform(*work)
            del work

    def _perform(self, function: Callable[[], Any], done: "asyncio.Future[Any]") -> None:
        ending: _Ending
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
