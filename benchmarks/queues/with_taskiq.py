from typing import Any

from taskiq_redis import RedisAsyncResultBackend, RedisStreamBroker

from benchmarks.meter import URL, tick

# The stream broker is the one that acknowledges. Id 0 lets it see jobs sent before its first start.
broker = RedisStreamBroker(URL, consumer_id="0").with_result_backend(RedisAsyncResultBackend(URL))


@broker.task(task_name="noop")
async def noop(payload: Any = None) -> None:
    tick()


async def enqueue(payload: Any = None) -> Any:
    return await noop.kiq(payload)


async def call(payload: Any = None) -> None:
    # It polls, by default every 200 ms.
    await (await noop.kiq(payload)).wait_result(check_interval=0.001, timeout=60)
