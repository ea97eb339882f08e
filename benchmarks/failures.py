"""How long many dead letters take to group, list and replay: `python -m benchmarks.failures [LETTERS]`."""

import asyncio
import logging
import sys
import tempfile
import time

from shim import App
from shim.contrib.monitor import failures, letters
from shim.contrib.monitor.filter import Filter
from shim.contrib.monitor.subject import Subject
from shim.core.ops import dead_letters
from tests.contrib.web import BEARER, stranger
from tests.support.servers import RedisServer

TASKS = 20


async def fail(order: int) -> None:
    raise (TimeoutError if order % 2 else KeyError)(f"Order {order} got no answer")


def fill(app, redis, count):
    """Each task fails for real, and its letters are repeated under new ids."""
    tasks = [app.task(name=f"shop.task{number}")(fail) for number in range(TASKS)]
    app.enqueue_many_sync(task.call(order) for task in tasks for order in range(50))
    asyncio.run(app.run(burst=True))
    prefix, now = app.store.prefix, int(time.time() * 1000)
    real = list(redis.hgetall(f"{prefix}letters").items())
    for copy in range(1, count // len(real)):
        made = {}
        for key, entry in real:
            job_id = key.partition(b"\t")[0]
            new_id = job_id[:-4] + b"%04d" % copy
            made[key.replace(job_id, new_id)] = entry.replace(job_id, new_id)
        redis.hset(f"{prefix}letters", mapping=made)
        redis.zadd(f"{prefix}dead", {key: now - copy * 1000 - at for at, key in enumerate(made)})
        redis.zadd(f"{prefix}expiries", dict.fromkeys(made, now + 10**9))


def main(count):
    logging.disable()
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        app, redis = App(server.url()), server.client()
        fill(app, redis, count)
        client, group = stranger(app), Filter("dead", "shop.task1", error="KeyError")
        client.get("/failures", headers=BEARER)

        def replay(wanted):
            return letters.settle(Subject(app), "replay", letters.chosen(app, wanted))[1]

        cases = {
            "dead groups": lambda: failures.grouped(app, Filter("dead")).dead,
            "/failures": lambda: client.get("/failures", headers=BEARER).status_code,
            "a group's page": lambda: (
                client.get("/failures?task=shop.task1&error=KeyError", headers=BEARER).status_code
            ),
            "replay a group": lambda: replay(group),
            "replay --match": lambda: replay(Filter("dead", text="TimeoutError")),
            "replay the rest": lambda: replay(Filter("dead")),
        }
        for name, case in cases.items():
            started, cpu = time.perf_counter(), time.process_time() + _redis_cpu(redis)
            said = case()
            took, cpu = time.perf_counter() - started, time.process_time() + _redis_cpu(redis) - cpu
            print(f"{name:<18}{took * 1000:>7.0f} ms, {cpu * 1000:>6.0f} ms of CPU: {said}")
        assert app.store.run(dead_letters.totals()).kept == 0


def _redis_cpu(redis):
    used = redis.info("cpu")
    return used["used_cpu_sys"] + used["used_cpu_user"]


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
