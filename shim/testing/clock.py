"""Moves the whole process's clock, so that the queue, its senders and the test all agree on the time."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from shim.core.errors import ConfigError


def _frozen() -> Any:
    """freezegun's clock, if the test is under one."""
    clocks = getattr(sys.modules.get("freezegun.api"), "freeze_factories", None)
    return clocks[-1] if clocks else None


def move(seconds: float, stack: contextlib.ExitStack) -> None:
    """It moves the test's own fake clock if there is one. Otherwise it starts one, which `stack` ends."""
    if frozen := _frozen():
        # Its `tick` would count from where a running clock started, and so could move that backwards.
        frozen.move_to(frozen() + timedelta(seconds=seconds))
        return
    try:
        import time_machine
    except ImportError:
        raise ConfigError(
            "advance() needs a clock that it can move. Install time-machine, or call it under freezegun."
        ) from None
    # Without a new clock for each move, a test's own `travel` can end in the usual order.
    travellers = getattr(time_machine, "traveller_stack", None) or getattr(
        time_machine, "coordinates_stack", None
    )
    if travellers:
        travellers[-1].shift(timedelta(seconds=seconds))
    else:
        stack.enter_context(time_machine.travel(time.time() + seconds))


@contextlib.contextmanager
def running_loop_unfrozen() -> Iterator[None]:
    """freezegun also stops asyncio's clock, and no sleep would ever end. It leaves `clock_gettime` alone."""
    loop = asyncio.get_running_loop()
    if not _frozen() or not isinstance(loop, asyncio.BaseEventLoop) or "time" in vars(loop):
        yield
        return
    offset = loop.time() - time.clock_gettime(time.CLOCK_MONOTONIC)
    vars(loop)["time"] = lambda: time.clock_gettime(time.CLOCK_MONOTONIC) + offset
    try:
        yield
    finally:
        del vars(loop)["time"]
