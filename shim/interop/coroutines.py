"""Runs the body of an `async def` task to its end, for a tracer that is synchronous."""

import asyncio
import contextvars
import types
from collections.abc import Callable, Coroutine, Generator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

from shim.core.interface.queue import is_loop_running

AnyCoroutine = Coroutine[Any, Any, Any]


def _run_eagerly(coroutine: AnyCoroutine) -> None:
    if not is_loop_running():
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # The caller's loop stays set.
            runner.run(coroutine)
        return
    with ThreadPoolExecutor(1) as helper:  # This thread's loop is busy with our caller.
        helper.submit(contextvars.copy_context().run, asyncio.run, coroutine).result()


def finish(
    coroutine: AnyCoroutine,
    wait: Callable[[AnyCoroutine], object] = _run_eagerly,
    interruptions: Sequence[Exception] = (),
) -> Any:
    """`interruptions` gains the error of a soft time limit, which the task should see at its `await`."""
    ended: Future[Any] = Future()

    async def body() -> None:
        try:
            ended.set_result(await _interruptible(coroutine, interruptions))
        except asyncio.CancelledError as error:  # It is no Exception, so it would end the worker's process.
            ended.set_exception(CancelledError(*error.args).with_traceback(error.__traceback__))
        except Exception as error:
            ended.set_exception(error)
        except BaseExceptionGroup as group:
            from shim.core.interface.runner import raise_if_handed_back

            raise_if_handed_back(group)
            raise

    try:
        wait(body())
    except Exception:
        if not ended.done():
            raise
    return ended.result()


@types.coroutine
def _interruptible(coroutine: AnyCoroutine, interruptions: Sequence[Exception]) -> Generator[Any, Any, Any]:
    """An error raised in an idle loop reaches a task as a cancellation. This turns it back."""
    thrown: BaseException | None = None
    while True:
        try:
            awaited = coroutine.throw(thrown) if thrown else coroutine.send(None)
        except StopIteration as end:
            return end.value
        earlier, thrown = len(interruptions), None
        try:
            yield awaited
        except BaseException as error:
            thrown = interruptions[-1] if len(interruptions) > earlier else error
