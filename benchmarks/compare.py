"""Measures shim beside other Python queues, in interleaved rounds on a private Redis."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks import report, suites
from benchmarks.contestants import ALL, CELERY, CELERY_56, COMPAT, FLOOR, NATIVE
from tests.support.servers import RedisServer

SUITES = {
    "headline": (suites.headline, ALL),
    "io": (suites.io, [CELERY_56, CELERY, COMPAT, NATIVE]),
    "redis": (suites.redis, [CELERY, COMPAT, NATIVE, FLOOR]),
    "work": (suites.work, [CELERY, COMPAT, NATIVE]),
    "scale": (suites.scale, [NATIVE]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, action="append", help="default: all")
    parser.add_argument("--only", action="append", help="queues whose name contains this")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="where to draw the headline figures")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("CELERY_", "SHIM_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        version = server.client().info()["redis_version"]
        machine = f"{os.cpu_count()} cores, {platform.machine()}"
        print(f"{machine}, Python {platform.python_version()}, Redis {version}")
        for suite in options.suite or SUITES:
            measure, contestants = SUITES[suite]
            results: report.Results = defaultdict(lambda: defaultdict(list))
            for number in range(1, options.rounds + 1):
                for contestant in contestants:
                    if any(part in contestant.name for part in options.only or [""]):
                        print(f"{suite}, round {number}: {contestant.name}", file=sys.stderr)
                        try:
                            for name, figure in measure(server, contestant):
                                results[contestant.name][name].append(figure)
                        except subprocess.CalledProcessError:
                            print(f"{contestant.name} did not finish round {number} of {suite}.")
            tables = [report.by_queue if suite == "headline" else report.by_measure, report.ratios]
            print("", *(f"{table(results)}\n" for table in tables if results), sep="\n", flush=True)
            if suite == "headline" and options.chart:
                report.chart(results, options.chart)


if __name__ == "__main__":
    main()
