"""Runs one queue's producer and worker against a private Redis, and measures them."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import psutil

from benchmarks.contestants import Contestant
from tests.support.processes import ROOT, Process, keepers_of
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until


class Rig:
    def __init__(self, server: RedisServer, contestant: Contestant, url: str | None = None) -> None:
        self.contestant = contestant
        self.redis = server.client()
        self.redis.flushall()
        self._report = server.folder / "report"
        self._env = {"BENCH_URL": url or server.url(), "BENCH_REPORT": str(self._report), **contestant.env}

    def produce(self, measurement: str, *numbers: int) -> float:
        command = [sys.executable, "-m", "benchmarks.produce", self.contestant.module, measurement]
        output = subprocess.check_output([*command, *map(str, numbers)], cwd=ROOT, env=os.environ | self._env)
        return float(output.split()[-1])

    @contextlib.contextmanager
    def worker(self, *flags: str, jobs: int = 0) -> Iterator[Process]:
        """After its `jobs`-th job, the worker reports its rate."""
        self._report.write_text("")
        arguments = self.contestant.worker.format(module=self.contestant.module).split()
        with tempfile.TemporaryDirectory() as folder:
            process = Process(*arguments, *flags, cwd=folder, env={**self._env, "BENCH_JOBS": str(jobs)})
            try:
                yield process
            except Exception:
                print(process.output(), file=sys.stderr)
                raise
            finally:
                process.kill()

    def rate(self, worker: Process) -> float:
        wait_until(lambda: self._report.read_text().endswith("\n"), 600, worker.output)
        return float(self._report.read_text())

    def drain(self, jobs: int, *flags: str) -> float:
        with self.worker(*flags, jobs=jobs) as worker:
            return self.rate(worker)

    def start_up(self) -> float:
        """Milliseconds from starting a worker until it has run two waiting jobs."""
        self.produce("enqueue", 2)
        started = time.perf_counter()
        self.drain(2)
        return (time.perf_counter() - started) * 1000

    def commands_during(self, seconds: float) -> tuple[int, int]:
        """How many commands clients send, and how many more their scripts run."""
        with self.redis.monitor() as monitor:
            time.sleep(seconds)
            self.redis.echo("end")
            seen = takewhile(lambda each: each["command"] != "ECHO end", monitor.listen())
            # The echo's own connection may have to introduce itself.
            sources = [
                each["client_type"] for each in seen if not each["command"].startswith(("HELLO", "CLIENT"))
            ]
        return len(sources) - sources.count("lua"), sources.count("lua")

    def info(self, *names: str) -> float:
        info = self.redis.info()
        return float(sum(info[name] for name in names))


def memory(pid: int, kind: str) -> float:
    """Megabytes, summed over a process, its children and its keeper. `kind` is pss or rss."""
    parent = psutil.Process(pid)
    processes = {parent, *parent.children(True), *keepers_of(pid)}
    return sum(getattr(each.memory_full_info(), kind) for each in processes) / 1e6


def memory_of_imports() -> float:
    """The RSS that any asyncio worker on redis-py and msgpack starts from."""
    code = "import asyncio, msgpack, redis.asyncio, signal; print('ready'); signal.pause()"
    process = Process("-c", code, cwd=Path.home()).wait_for("ready")
    try:
        return memory(process.pid, "rss")
    finally:
        process.kill()
