"""The body of the no-op task. It times the drain from inside the worker, the same way for every queue."""

import itertools
import os
import time

URL = os.environ["BENCH_URL"]

_calls = itertools.count(1)
_last = int(os.environ.get("BENCH_JOBS", "0"))
_started = 0.0


def tick() -> None:
    global _started
    number = next(_calls)
    if number == 1:
        _started = time.perf_counter()
    elif number == _last:
        with open(os.environ["BENCH_REPORT"], "w") as report:
            report.write(f"{(number - 1) / (time.perf_counter() - _started)}\n")
