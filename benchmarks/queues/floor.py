"""Bare Lua and msgpack on one connection: no lease, retry, lane or waiter. BENCH_BATCH jobs a round trip."""

import os
from typing import Any

import msgpack
import redis
from redis.connection import parse_url

from benchmarks.meter import URL, tick

BATCH = int(os.environ["BENCH_BATCH"])

connection = redis.Connection(**parse_url(URL), protocol=2)


def send(*command: Any) -> Any:
    connection.send_command(*command)
    return connection.read_response()


PUT = send("SCRIPT", "LOAD", "return redis.call('RPUSH', 'jobs', unpack(ARGV))")
EXCHANGE = send(
    "SCRIPT",
    "LOAD",
    """for at = 2, #ARGV, 2 do redis.call('SET', ARGV[at], ARGV[at + 1], 'EX', '86400') end
    return redis.call('LPOP', 'jobs', ARGV[1])""",
)


def bulk(count: int) -> None:
    for _ in range(count // BATCH):
        send("EVALSHA", PUT, 0, *(msgpack.packb([os.urandom(16).hex(), [None]]) for _ in range(BATCH)))


def enqueue(payload: Any = None) -> None:
    send("EVALSHA", PUT, 0, msgpack.packb([os.urandom(16).hex(), [payload]]))


def work() -> None:
    results: list[Any] = []
    while jobs := send("EVALSHA", EXCHANGE, 0, BATCH, *results):
        results = []
        for job in jobs:
            results += (msgpack.unpackb(job)[0], msgpack.packb(tick()))


if __name__ == "__main__":
    work()
