"""What keys and limits cost, and how fair they are.

python -m benchmarks.keys [--jobs 100000] [--rounds 3]
"""

import argparse
import signal
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import psutil

from benchmarks.contestants import NATIVE, Contestant
from benchmarks.rig import Rig
from shim import App
from tests.support.processes import ROOT
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

KEYED = replace(NATIVE, module="benchmarks.queues.keyed")
PLAIN, TURNS, LIMITED, ORDERED, DAILY, BUSY = range(6)
BEFORE_KEYS = "69ad545"
PREFIX = "shim:{default}:"


class Cost(NamedTuple):
    rate: float
    """Jobs a second, by the clock."""
    redis: float
    worker: float
    """Microseconds of CPU for a job. The worker's includes its start."""


def redis_cpu(rig: Rig) -> float:
    return rig.info("used_cpu_sys", "used_cpu_user")


def drain(rig: Rig, jobs: int) -> Cost:
    before = redis_cpu(rig)
    with rig.worker(jobs=jobs) as worker:
        rate = rig.rate(worker)
        used = sum(psutil.Process(worker.pid).cpu_times()[:2])
        return Cost(rate, (redis_cpu(rig) - before) / jobs * 1e6, used / jobs * 1e6)


def throttle(rig: Rig, keys: int) -> None:
    """Leave one job of each key waiting for its rate."""
    rig.produce("bulk", 2 * keys, keys, DAILY)
    with rig.worker() as worker:
        wait_until(lambda: rig.redis.hlen(PREFIX + "jobs") == keys, 600, worker.output)
        worker.signal(signal.SIGTERM)
        worker.wait()


def measure(server: RedisServer, contestant: Contestant, jobs: int, *bulk: int, throttled: int = 0) -> Cost:
    rig = Rig(server, contestant)
    if throttled:
        throttle(rig, throttled)
    rig.produce("bulk", jobs, *bulk)
    return drain(rig, jobs)


def compare_drains(server: RedisServer, jobs: int, rounds: int, old: Contestant) -> None:
    costs: dict[str, list[Cost]] = defaultdict(list)
    many = min(1000, jobs)
    # The rounds alternate between the cases, so that a change in the machine's load touches them all.
    for _ in range(rounds):
        costs["Plain"].append(measure(server, NATIVE, jobs))
        costs[f"Plain, at {BEFORE_KEYS}"].append(measure(server, old, jobs))
        beside = measure(server, KEYED, jobs, 1, PLAIN, throttled=jobs // 2)
        costs[f"Plain, beside {jobs // 2:,} throttled keys"].append(beside)
        for keys in sorted({10, many, jobs}):
            costs[f"{keys:,} keys"].append(measure(server, KEYED, jobs, keys, TURNS))
        for name, task in (("concurrency=1", LIMITED), ("ordered", ORDERED)):
            costs[f"{many:,} keys, {name}"].append(measure(server, KEYED, jobs, many, task))
    medians = {name: Cost(*map(statistics.median, zip(*each, strict=True))) for name, each in costs.items()}
    print(f"| {jobs:,} jobs | Jobs a second | Of plain | Redis's CPU, µs a job | Worker's CPU, µs a job |")
    print("|---|--:|--:|--:|--:|")
    for name, cost in medians.items():
        share = cost.rate / medians["Plain"].rate
        print(f"| {name} | {cost.rate:,.0f} | {share:.0%} | {cost.redis:.1f} | {cost.worker:.1f} |")


def small_tenants(server: RedisServer, jobs: int) -> None:
    rig, app, waits = Rig(server, KEYED), App(server.url()), []
    rig.produce("bulk", jobs, 1, BUSY)
    with rig.worker("-c", "1") as worker:
        wait_until(lambda: rig.redis.hlen(PREFIX + "jobs") < jobs - 5, 600, worker.output)
        for tenant in range(1, 21):
            time.sleep(0.02 + tenant / 2000)  # Each arrives at another point of a job.
            sent = time.time()
            waits.append(app.ref("busy").options(key=tenant).enqueue_sync(tenant).result_sync(60) - sent)
    print(
        f"\nBehind {jobs:,} of another's 10 ms jobs on one slot, a new key's first job started after "
        f"{statistics.median(waits) * 1000:.1f} ms, and at worst {max(waits) * 1000:.1f} ms."
    )


def waiting_keys(server: RedisServer, jobs: int, seconds: int = 20) -> None:
    print(f"\n| An idle worker, for {seconds} s | Commands sent | Run by scripts | Redis's CPU, ms |")
    print("|---|--:|--:|--:|")
    for keys in (10, jobs):
        rig = Rig(server, KEYED)
        throttle(rig, keys)
        with rig.worker() as worker:
            worker.wait_for("is ready")
            # A new worker's rules are applied to the waiting keys once.
            wait_until(lambda: not any(rig.redis.zscan_iter(PREFIX + "timers", "review*", 10_000)), 600)  # noqa: B023
            before = redis_cpu(rig)
            sent, scripted = rig.commands_during(seconds)
            print(f"| {keys:,} keys wait | {sent} | {scripted} | {(redis_cpu(rig) - before) * 1000:.0f} |")


def leftovers(server: RedisServer, jobs: int) -> None:
    left = {}
    for task in (PLAIN, ORDERED):
        rig = Rig(server, KEYED)
        rig.produce("bulk", jobs, jobs, task)
        with rig.worker("--burst") as worker:
            worker.wait(600)
        names = (key.decode().removeprefix(PREFIX) for key in rig.redis.scan_iter(count=10_000))
        # Results and the history are a job's own, and expire.
        left[task] = {
            name for name in names if not name.startswith(("result:", "feed:", "table:", "sent:", "wake:"))
        }
    extra = sorted(left[ORDERED] - left[PLAIN]) or "nothing"
    print(f"\nBeyond what plain jobs leave, {jobs:,} emptied keys left: {extra}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        archive = subprocess.check_output(["git", "archive", BEFORE_KEYS, "shim"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        old = replace(NATIVE, env={"PYTHONSAFEPATH": "1", "PYTHONPATH": f"{folder}:{ROOT}"})
        compare_drains(server, options.jobs, options.rounds, old)
        small_tenants(server, options.jobs)
        waiting_keys(server, options.jobs)
        leftovers(server, options.jobs)


if __name__ == "__main__":
    main()
