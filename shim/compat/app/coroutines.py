"""`async def` tasks. The tracer is synchronous, so it runs each one to its end on a loop kept for the thread."""

import asyncio
import contextvars
import os
import threading
import types
from collections.abc import Coroutine, Generator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import wraps
from typing import Any

_local = threading.local()


def block_when_traced(task: Any) -> None:
    """Await the body inside `run`, so that a `__call__` override and autoretry surround all of it.

    A direct call still returns the coroutine.
    """
    start = task.run

    @wraps(start)
    def run(*args: Any, **kwargs: Any) -> Any:
        request = task.request
        if not request._blocking:
            return start(*args, **kwargs)
        request._blocking = False
        try:
            return finish(start(*args, **kwargs))
        finally:
            request._blocking = True

    task.run = run


def finish(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        if asyncio._get_running_loop() is None:
            return _run(_thread_loop(), coroutine)
        # An eager call from async code: this thread's loop is busy with our caller.
        with ThreadPoolExecutor(1) as helper:
            return helper.submit(contextvars.copy_context().run, asyncio.run, coroutine).result()
    except asyncio.CancelledError as error:  # Not an Exception, so it would end the worker's process.
        raise CancelledError(*error.args) from error


def _thread_loop() -> asyncio.AbstractEventLoop:
    """One loop serves job after job, so that connection pools made on it stay usable."""
    if getattr(_local, "pid", None) != os.getpid():
        _local.pid, _local.loop = os.getpid(), asyncio.new_event_loop()
    return _local.loop  # type: ignore[no-any-return]


def _run(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, Any]) -> Any:
    interruptions: list[Exception] = []

    async def body() -> Any:
        return await _interruptible(coroutine, interruptions)

    running = loop.create_task(body())
    while True:
        try:
            return loop.run_until_complete(running)
        except Exception as error:
            if running.done():
                raise
            # A soft time limit was raised in the idle loop. The task should see it at its `await`.
            interruptions.append(error)
            running.cancel()


@types.coroutine
def _interruptible(
    coroutine: Coroutine[Any, Any, Any], interruptions: list[Exception]
) -> Generator[Any, Any, Any]:
    """Await `coroutine`, raising in it a pending interruption in place of the cancellation that carries it."""
    thrown: BaseException | None = None
    while True:
        try:
            awaited = coroutine.throw(thrown) if thrown else coroutine.send(None)
        except StopIteration as end:
            return end.value
        try:
            thrown = None
            yield awaited
        except BaseException as error:
            thrown = interruptions.pop() if interruptions else error
