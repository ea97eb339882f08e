"""Where the time of a send and of a job goes, in microseconds: `python -m benchmarks.costs`."""

import resource
import statistics
import tempfile
from collections.abc import Callable
from functools import partial

import psutil

from benchmarks.contestants import ARDIQ, BRIDGED, CELERY, COMPAT, FLOOR, NATIVE, Contestant
from benchmarks.rig import Rig
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

JOBS, FEW, ROUNDS = 6000, 200, 3

Seconds = tuple[float, float, float, float]
"""By the clock, in user code, in the kernel, and of Redis's CPU."""


def redis_seconds(rig: Rig) -> float:
    return rig.info("used_cpu_sys", "used_cpu_user")


def send(rig: Rig, jobs: int) -> Seconds:
    before, on_redis = resource.getrusage(resource.RUSAGE_CHILDREN), redis_seconds(rig)
    rate = rig.produce("enqueue", jobs)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    user, kernel = after.ru_utime - before.ru_utime, after.ru_stime - before.ru_stime
    return jobs / rate, user, kernel, redis_seconds(rig) - on_redis


def drain(rig: Rig, jobs: int, pool: str = "") -> Seconds:
    if pool:
        rig.produce("async_pauses" if pool == "asyncio" else "pauses", jobs, 10)
    else:
        rig.produce("enqueue", jobs)
    on_redis = redis_seconds(rig)
    with rig.worker(*(("-P", pool, "-c", "100") if pool else ()), jobs=jobs) as worker:
        rate, parent = rig.rate(worker), psutil.Process(worker.pid)
        times = [each.cpu_times() for each in (parent, *parent.children(True))]
        user, kernel = sum(each.user for each in times), sum(each.system for each in times)
        return jobs / rate, user, kernel, redis_seconds(rig) - on_redis


CASES: list[tuple[str, Contestant, Callable[[Rig, int], Seconds]]] = [
    *(("Send", each, send) for each in (FLOOR, CELERY, COMPAT, ARDIQ, NATIVE)),
    *(("Job", each, drain) for each in (FLOOR, CELERY, BRIDGED, COMPAT, ARDIQ, NATIVE)),
    *((f"I/O job, {pool}", COMPAT, partial(drain, pool=pool)) for pool in ("threads", "gevent", "asyncio")),
]


def cost(server: RedisServer, contestant: Contestant, measure: Callable[[Rig, int], Seconds]) -> list[float]:
    """A short run is taken from a long one, which leaves out the cost of starting."""
    runs = []
    for jobs in (FEW, FEW + JOBS):
        rig = Rig(server, contestant)
        if contestant is BRIDGED:
            with rig.worker() as worker:
                wait_until(partial(rig.redis.keys, "*:table:routes"))
                worker.signal(15)
                worker.wait()
        runs.append(measure(rig, jobs))
    return [(long - short) / JOBS * 1e6 for short, long in zip(*runs, strict=True)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        rounds = [[cost(server, *case[1:]) for case in CASES] for _ in range(ROUNDS)]
    print("| µs | | By the clock | User code | Kernel | Redis |\n|---|---|--:|--:|--:|--:|")
    for (what, contestant, _), *costs in zip(CASES, *rounds, strict=True):
        medians = " | ".join(f"{statistics.median(each):.0f}" for each in zip(*costs, strict=True))
        print(f"| {what} | {contestant.name} | {medians} |")


if __name__ == "__main__":
    main()
