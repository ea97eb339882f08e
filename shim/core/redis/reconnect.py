"""A worker does not give up on Redis: it repeats an operation until it is answered."""

import asyncio
import functools
import time
from collections.abc import Callable
from typing import TypeVar

from shim.core.errors import BrokerError
from shim.core.logs import log
from shim.core.redis.store import Steps, Store

T = TypeVar("T")

PAUSE = 0.25

# Failures that come closer together than this belong to one outage.
_QUIET = 10.0
_REMIND_AFTER = 60.0

_logged = memoryview(bytearray(16)).cast("d")
"""When the present outage will count as over, and when to remind of it."""


@functools.cache
def share_outage_log() -> None:
    """Call it before a fork, so that a worker's processes log an outage once between them."""
    import mmap

    global _logged
    _logged = memoryview(mmap.mmap(-1, 16)).cast("d")


def log_outage(error: Exception) -> None:
    now = time.monotonic()
    is_due, _logged[0] = now > min(_logged), now + _QUIET
    if is_due:
        _logged[1] = now + _REMIND_AFTER
        log.error("%s Trying again.", error)


def patiently(
    work: Callable[..., T],
    *args: object,
    errors: type[Exception] = BrokerError,
    report: Callable[[Exception], None] = log_outage,
    pause: float = PAUSE,
) -> T:
    """Repeat `work(*args)` while it raises `errors`. `report` hears of each, and raises to give up."""
    while True:
        try:
            return work(*args)
        except errors as error:
            report(error)
        time.sleep(pause)


def run_patiently(store: Store, steps: Callable[[], Steps[T]]) -> T:
    return patiently(lambda: store.run(steps()))


async def arun_patiently(store: Store, steps: Callable[[], Steps[T]]) -> T:
    while True:
        try:
            return await store.arun(steps())
        except BrokerError as error:
            log_outage(error)
            await asyncio.sleep(PAUSE)
