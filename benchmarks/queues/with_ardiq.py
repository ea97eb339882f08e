from typing import Any

from ardiq import Ardiq

from benchmarks.meter import URL, tick

app = Ardiq(redis_url=URL)


@app.task()
async def noop(payload: Any = None) -> None:
    tick()


async def enqueue(payload: Any = None) -> Any:
    return await noop.enqueue(payload)


async def call(payload: Any = None) -> None:
    await (await noop.enqueue(payload)).result(timeout=60)


async def bulk(count: int) -> None:
    await app.enqueue_many(noop.prepare(None) for _ in range(count))
