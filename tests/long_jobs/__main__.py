"""One long job in each mode, through rolling deploys: `python -m tests.long_jobs [SECONDS] [DEPLOYS]`.

It exits with 1 if a step was repeated or left out, or if a deploy spent a retry.
"""

import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.long_jobs.fleet import Fleet
from tests.support.servers import RedisServer

POOLS = {"native": "asyncio", "standalone": "prefork", "bridged": "prefork"}


class Figures(NamedTuple):
    steps: int
    repeated: int
    missing: int
    handed_back: int
    attempt: int
    seconds: float
    slowest_stop: float


def through_deploys(fleet, count, step_seconds, deploys):
    """Each deploy stops the old worker as its replacement starts."""

    def start():
        return fleet.start("-c", "1", "--grace", "25", pool=POOLS[fleet.mode])

    workers, stops = [start().wait_for("ready")], []
    began, job = time.monotonic(), fleet.send("steps", count, step_seconds)
    patience, done = 60 + count * step_seconds, 0
    for deploy in range(1, deploys + 1):
        fleet.noted(job, max(deploy * count // (deploys + 1), done + 1), patience)
        workers.append(start())
        asked = time.monotonic()
        fleet.stop(workers[-2])
        stops.append(time.monotonic() - asked)
        done = len(fleet.noted(job))
    attempt, seconds = fleet.result(job, patience), time.monotonic() - began
    runs = Counter(fleet.noted(job))
    handed_back = sum(worker.output().count("is handed back") for worker in workers)
    return Figures(
        count, runs.total() - len(runs), count - len(runs), handed_back, attempt, seconds, max(stops)
    )


def main(seconds=600, deploys=10):
    def run(db, mode):
        with Fleet(mode, server.url(2 * db), server.url(2 * db + 1)) as fleet:
            return through_deploys(fleet, seconds, 1.0, deploys)

    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder)) as server,
        ThreadPoolExecutor(len(POOLS)) as threads,
    ):
        figures = list(threads.map(run, range(len(POOLS)), POOLS))
    print("mode".ljust(12), *(name.rjust(12) for name in Figures._fields))
    for mode, row in zip(POOLS, figures, strict=True):
        print(mode.ljust(12), *(f"{round(value, 1):12}" for value in row))
    return any(row[1:5] != (0, 0, deploys, 1) for row in figures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
