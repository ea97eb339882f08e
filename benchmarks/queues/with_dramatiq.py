from typing import Any

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

from benchmarks.meter import URL, tick

broker = RedisBroker(url=URL)
broker.add_middleware(Results(backend=RedisBackend(url=URL)))
dramatiq.set_broker(broker)


@dramatiq.actor(store_results=True)
def noop(payload: Any = None) -> None:
    tick()


def enqueue(payload: Any = None) -> Any:
    return noop.send(payload)


def call(payload: Any = None) -> None:
    noop.send(payload).get_result(block=True, timeout=60_000)
