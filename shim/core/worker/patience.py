"""A worker does not give up on Redis: it repeats an operation until it is answered."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import TypeVar

from shim.core.errors import BrokerError
from shim.core.store import Steps, Store

T = TypeVar("T")

PAUSE = 0.25

log = logging.getLogger("shim.worker")
_complained_at = float("-inf")


def complain(error: BrokerError) -> None:
    global _complained_at
    if time.monotonic() - _complained_at > 10:
        _complained_at = time.monotonic()
        log.warning("%s Trying again.", error)


def insist(store: Store, steps: Callable[[], Steps[T]]) -> T:
    while True:
        try:
            return store.run(steps())
        except BrokerError as error:
            complain(error)
            time.sleep(PAUSE)


async def ainsist(store: Store, steps: Callable[[], Steps[T]]) -> T:
    while True:
        try:
            return await store.arun(steps())
        except BrokerError as error:
            complain(error)
            await asyncio.sleep(PAUSE)
