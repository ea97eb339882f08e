"""The producer's side of each measurement, in a process of its own: MODULE MEASUREMENT [NUMBER...]."""

import asyncio
import importlib
import inspect
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any


async def _do(function: Callable[..., Any], *args: Any) -> Any:
    value = function(*args)
    return await value if inspect.iscoroutine(value) else value


async def _seconds(function: Callable[..., Any], *args: Any) -> float:
    started = time.perf_counter()
    await _do(function, *args)
    return time.perf_counter() - started


async def enqueue(queue: ModuleType, count: int) -> float:
    """Jobs a second, one call at a time, after one call that connects."""
    await _do(queue.enqueue)
    started = time.perf_counter()
    for _ in range(count - 1):
        await _do(queue.enqueue)
    return (count - 1) / (time.perf_counter() - started)


async def bulk(queue: ModuleType, count: int, *more: int) -> float:
    return count / await _seconds(queue.bulk, count, *more)


async def round_trip(queue: ModuleType, count: int, size: int = 0) -> float:
    """Median milliseconds from the call to its result, for up to `count` calls or three seconds."""
    payload = "x" * size if size else None
    for _ in range(5):
        await _do(queue.call, payload)
    times: list[float] = []
    while len(times) < count and sum(times) < 3:
        times.append(await _seconds(queue.call, payload))
    return statistics.median(times) * 1000


async def pauses(queue: ModuleType, count: int, milliseconds: int) -> float:
    for _ in range(count):
        await _do(queue.enqueue_pause, milliseconds / 1000)
    return count


async def async_pauses(queue: ModuleType, count: int, milliseconds: int) -> float:
    for _ in range(count):
        await _do(queue.enqueue_async_pause, milliseconds / 1000)
    return count


async def short_wait(queue: ModuleType, count: int) -> float:
    """The p99 wait of 5 ms jobs in milliseconds, at 50 jobs a second of which a tenth take half a second."""
    await _do(queue.call)
    arrivals, sent, due = random.Random(1), [], time.time()
    for number in range(count):
        due += arrivals.expovariate(50)
        await asyncio.sleep(max(due - time.time(), 0))
        seconds = 0.5 if number % 10 == 0 else 0.005
        sent.append((seconds, time.time(), await _do(queue.enqueue_pause, seconds)))
    waits = [await _do(queue.result, job) - at for seconds, at, job in sent if seconds < 0.5]
    return statistics.quantiles(waits, n=100, method="inclusive")[-1] * 1000


async def chain(queue: ModuleType, length: int) -> float:
    await _do(queue.chain, 2)
    return await _seconds(queue.chain, length) * 1000


async def chord(queue: ModuleType, width: int) -> float:
    await _do(queue.chord, 2)
    return await _seconds(queue.chord, width) * 1000


if __name__ == "__main__":
    module, measurement, *numbers = sys.argv[1:]
    print(asyncio.run(globals()[measurement](importlib.import_module(module), *map(int, numbers))))
    # ArdiQ's threads can crash an interpreter that is shutting down.
    sys.stdout.flush()
    os._exit(0)
