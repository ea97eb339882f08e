"""Shows that a huge schedule costs a worker no memory, and makes no due job late.

python -m tests.faults.backlog [--jobs 1000000]
"""

import argparse
import contextlib
import io
import statistics
import sys
import tempfile
import time

from shim.interop import gateway
from tests.faults.site import Site, resident_megabytes
from tests.support.servers import RedisServer

DAY = 86400
PROBES = 200
MOST_GROWTH, MOST_LATENESS = 5, 1.0


def schedule(site, count, padding=""):
    """Jobs that are due in a day."""
    for start in range(0, count, 1000):
        tags = [f"{number}{padding}" for number in range(start, min(start + 1000, count))]
        if site.is_native:
            task = site.app.ref(site.name("work"), delay=DAY)
            site.app.enqueue_many_sync(task.call(tag) for tag in tags)
        else:
            with gateway.batch(site.app):
                for tag in tags:
                    site.send("work", tag, delay=DAY)


def lateness(site, name):
    """Seconds from when each of some jobs was due until it started."""
    due, jobs = {}, []
    for number in range(PROBES):
        delay = 1 + number / 20
        due[f"{name}{number}"] = time.monotonic() + delay
        jobs.append(site.send("work", f"{name}{number}", delay=delay))
    for job in jobs:
        site.result(job)
    return [event.at - due[event.tag] for event in site.events() if event.tag in due]


def measure(kind, count):
    """Rows of: scheduled jobs, the worker's MB, Redis's MB, and the median and worst lateness."""
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder) as server,
        Site(kind, server.url()) as site,
    ):
        worker, rows = site.worker(2), []
        for size in (0, count):
            schedule(site, size)
            late = lateness(site, f"probe{size}-")
            used = server.client().info()["used_memory"] / 2**20
            rows.append(
                (site.live_jobs(), resident_megabytes(worker), used, statistics.median(late), max(late))
            )
        return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=1_000_000)
    options, failed = parser.parse_args(), False
    print("API      scheduled  worker MB  Redis MB  median ms late  worst ms late")
    for api, kind in (("native", "asyncio"), ("compat", "early")):
        with contextlib.redirect_stdout(io.StringIO()):
            empty, full = measure(kind, options.jobs)
        for jobs, worker, redis, median, worst in (empty, full):
            print(f"{api} {jobs:>11,} {worker:10.1f} {redis:9.0f} {median * 1000:15.1f} {worst * 1000:14.1f}")
        failed |= full[1] - empty[1] > MOST_GROWTH or full[4] > MOST_LATENESS
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
