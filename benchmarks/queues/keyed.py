"""The native app, with tasks that have keys and limits."""

import time

from benchmarks.meter import tick
from benchmarks.queues.native import app, noop


async def body(tenant: int) -> None:
    tick()


TASKS = [
    noop,
    app.task(name="keyed", key="tenant")(body),
    app.task(name="limited", key="tenant", concurrency=1)(body),
    app.task(name="ordered", key="tenant", ordered=True)(body),
]


@app.task(name="daily", key="tenant", rate="1/d")
async def daily(tenant: int) -> None: ...


@app.task(name="busy", key="tenant")
def busy(tenant: int) -> float:
    started = time.time()
    time.sleep(0.01)
    return started


async def bulk(count: int, keys: int, task: int) -> None:
    chosen = [*TASKS, daily, busy][task]
    for start in range(0, count, 10_000):
        await app.enqueue_many(chosen.call(n % keys) for n in range(start, min(start + 10_000, count)))
