"""How namespaces scale over a Cluster of three shards: `python -m benchmarks.cluster`.

A shard runs scripts on one core, so the busiest shard's CPU time bounds the jobs a second of the whole
Cluster. That bound is what this measures, since one machine rarely has the cores to reach it.
"""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from benchmarks.contestants import COMPAT, NATIVE, Contestant
from benchmarks.rig import Rig
from tests.support.clusters import SLOTS, cluster
from tests.support.servers import RedisServer

JOBS, ROUNDS = 10_000, 3


class Case(NamedTuple):
    name: str
    contestant: Contestant
    setting: str
    """The variable by which the app gets its name."""
    send: str = "enqueue"


CASES = [
    Case("Celery tasks, by `global_keyprefix`", COMPAT, "BENCH_TAG"),
    Case("Celery tasks, by `shim_namespace`", COMPAT, "BENCH_NAMESPACE"),
    Case("Native tasks, in batches", NATIVE, "BENCH_NAMESPACE", "bulk"),
]


def name_on(shard: int, nodes: list[RedisServer]) -> str:
    ask, names = nodes[0].client().execute_command, (f"jobs-{number}" for number in count())
    return next(name for name in names if ask("CLUSTER", "KEYSLOT", name) * len(nodes) // SLOTS == shard)


def cpu_seconds(nodes: list[RedisServer]) -> list[float]:
    return [info["used_cpu_sys"] + info["used_cpu_user"] for info in (node.client().info() for node in nodes)]


def measure(nodes: list[RedisServer], case: Case, namespaces: int) -> tuple[float, float, float]:
    """The microseconds of all shards for a job, the bound, and the jobs a second that this machine made."""
    rigs = [
        Rig(node, replace(case.contestant, env={**case.contestant.env, case.setting: name_on(shard, nodes)}))
        for shard, node in enumerate(nodes)
    ][:namespaces]

    def send_and_drain(rig: Rig) -> None:
        rig.produce(case.send, JOBS)
        rig.drain(JOBS)

    before, started = cpu_seconds(nodes), time.perf_counter()
    with ThreadPoolExecutor(namespaces) as pool:
        list(pool.map(send_and_drain, rigs))
    used, jobs = [now - then for now, then in zip(cpu_seconds(nodes), before, strict=True)], JOBS * namespaces
    return sum(used) / jobs * 1e6, jobs / max(used), jobs / (time.perf_counter() - started)


def main() -> None:
    print(
        "| | Namespaces | Redis CPU µs a job | Ceiling, jobs/s | Made here, jobs/s |\n|---|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder, cluster(folder) as nodes:
        for case in CASES:
            rounds = [{size: measure(nodes, case, size) for size in (1, 3)} for _ in range(ROUNDS)]
            for size in (1, 3):
                medians = map(statistics.median, zip(*(each[size] for each in rounds), strict=True))
                print(
                    f"| {case.name} | {size} | {' | '.join(f'{each:,.0f}' for each in medians)} |", flush=True
                )


if __name__ == "__main__":
    main()
