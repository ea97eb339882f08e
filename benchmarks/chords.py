"""Time chords of several sizes on shim.compat and on Celery.

    python -m benchmarks.chords [--sizes 1000 10000 100000] [--cap 300]

Each run has a fresh Redis and one prefork worker with one process, on default settings. The clock runs from
building the header to holding the body's result.
"""

import argparse
import importlib
import os
import resource
import subprocess
import sys
import tempfile
import time

from tests.support.processes import Process
from tests.support.servers import RedisServer

LIBRARIES = {"shim": "shim.compat", "celery": "celery"}


def member(number):
    return number


def total(numbers):
    return sum(numbers)


if "CHORDS_URL" in os.environ:
    library = importlib.import_module(os.environ["CHORDS_LIBRARY"])
    app = library.Celery("chords", broker=os.environ["CHORDS_URL"], backend=os.environ["CHORDS_URL"])
    member, total = app.task(member), app.task(total)


def send(size):
    """In a process of its own. Prints the seconds to send and to finish, and its peak memory in MB."""
    member.delay(0).get()
    start = time.perf_counter()
    result = library.chord([member.s(number) for number in range(size)], total.s()).delay()
    sent = time.perf_counter()
    assert result.get() == sum(range(size))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(sent - start, time.perf_counter() - start, peak, flush=True)
    os._exit(0)  # Celery takes long to unsubscribe from every member's result.


def measure(name, size, cap):
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        env = {"CHORDS_URL": server.url(), "CHORDS_LIBRARY": LIBRARIES[name]}
        worker = Process("-m", name, "-A", "benchmarks.chords", "worker", "-c", "1", env=env)
        try:
            sender = [sys.executable, "-c", f"from benchmarks.chords import send; send({size})"]
            done = subprocess.run(
                sender, env=os.environ | env, stdout=subprocess.PIPE, timeout=cap, check=True
            )
        except subprocess.TimeoutExpired:
            return f"| {name} | {size:,} | | over {cap:g} | | | |"
        finally:
            worker.kill()
        sent, finished, sender_mb = map(float, done.stdout.split())
        redis_mb = server.client().info("memory")["used_memory_peak"] / 2**20
    times = f"{sent:.2f} | {finished:.2f} | {finished / size * 1e6:,.0f}"
    return f"| {name} | {size:,} | {times} | {sender_mb:.0f} | {redis_mb:.0f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--cap", type=float, default=300, help="seconds after which a run is given up")
    parser.add_argument("--only", choices=LIBRARIES)
    options = parser.parse_args()
    print("| Library | Members | Sent (s) | Finished (s) | µs a member | Sender (MB) | Redis (MB) |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for size in options.sizes:
        for name in [options.only] if options.only else LIBRARIES:
            print(measure(name, size, options.cap), flush=True)


if __name__ == "__main__":
    main()
