import asyncio
import os
import time
from typing import Any

from benchmarks.meter import URL, tick
from shim import App, Job, gather

app = App(URL, namespace=os.environ.get("BENCH_NAMESPACE", "default"))


@app.task(name="noop")
async def noop(payload: Any = None) -> None:
    tick()


@app.task(name="pause")
async def pause(seconds: float) -> float:
    started = time.time()
    await asyncio.sleep(seconds)
    tick()
    return started


async def enqueue(payload: Any = None) -> Job[None]:
    return await noop.enqueue(payload)


async def call(payload: Any = None) -> None:
    await (await noop.enqueue(payload)).result(60)


async def bulk(count: int, queues: int = 1) -> None:
    tasks = [noop] if queues == 1 else [noop.options(queue=f"q{number}") for number in range(queues)]
    await app.enqueue_many(tasks[number % queues].call(None) for number in range(count))


async def enqueue_pause(seconds: float) -> Job[float]:
    return await pause.enqueue(seconds)


enqueue_async_pause = enqueue_pause


async def result(job: Job[Any]) -> Any:
    return await job.result(120)


async def chain(length: int) -> None:
    steps = noop.call()
    for _ in range(length - 1):
        steps = steps.then(noop)
    await result(await steps.enqueue())


async def chord(width: int) -> None:
    await result(await gather(noop.call() for _ in range(width)).then(noop).enqueue())
