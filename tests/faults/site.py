"""One deployment of the shop, with the same handles whichever API it uses."""

import collections
import contextlib
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import shim
from shim.compat import chord
from shim.core.ops import dead_letters, leases, queries
from shim.core.redis.requests import Key, Script, command
from tests.faults import shop
from tests.support.processes import Process, keepers_of
from tests.support.waiting import wait_until

NATIVE = ("asyncio", "prefork")
COMPAT = ("late", "early")
KINDS = (*NATIVE, *COMPAT)
"""Native jobs on either pool, and Celery tasks with `acks_late` and without."""
SHORT_LEASE = 3
"""A stall can outlast it, so two workers that are up together must not both have it."""
ENDLESS_LEASE = 3600
"""A worker reaps only after a whole lease of its own, so with this one it neither reaps nor is reaped."""
WAIT = float(os.environ.get("FAULTS_WAIT", 90))

Event = collections.namedtuple("Event", "tag worker at")


class Site(contextlib.ExitStack):
    def __init__(self, kind, url, *, backend=None, lease=None, pool=None, bridged=False):
        """`pool` and `bridged` choose the workers of Celery tasks."""
        super().__init__()
        self.pool, self.bridged = pool or "prefork", bridged
        self.kind, self.url, self.backend, self.lease = kind, url, backend, lease
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="shim-faults-")))
        (self.folder / "ledger").touch()
        self.is_native = kind in NATIVE
        self.forks = (kind if self.is_native else self.pool) == "prefork"
        if self.is_native:
            self.app = self.core = shop.build_native(url, self.folder)
        else:
            self.app = shop.build_compat(url, backend or url, self.folder)
            self.core = self.app.native
        self.callback(lambda: self.core.store.link.close())

    def worker(self, concurrency=2, *flags, url=None, env=(), program=("-m", "shim"), wait=True, lease=None):
        url = url or self.url
        app, pool = ("native", self.kind) if self.is_native else ("compat", self.pool)
        env = {
            "SHOP_URL": url,
            "SHOP_BACKEND": self.backend or url,
            "SHOP_FOLDER": str(self.folder),
            **dict(env),
        }
        env["SHIM_BRIDGE"] = "1" if self.bridged else ""
        env["SHIM_LEASE"] = str(lease or self.lease or "")
        arguments = ("-A", f"tests.faults.shop:{app}", "worker", "-P", pool, "-c", concurrency, *flags)
        process = self.enter_context(Process(*program, *arguments, env=env))

        def has_joined():
            assert process.popen.poll() is None, process.output()
            return process.pid in [worker.info["pid"] for worker in self.core.workers_sync()]

        if wait:
            wait_until(has_joined, WAIT, process.output)
        return process

    def __str__(self):
        return self.kind if self.is_native else f"{'bridged ' * self.bridged}{self.kind} {self.pool}"

    def name(self, task):
        return f"{'native' if self.is_native else self.kind}.{task}"

    def send(self, task, *args, delay=None):
        if self.is_native:
            task = self.app.ref(self.name(task))
            return (task.options(delay=delay) if delay else task).enqueue_sync(*args)
        return self.app.send_task(self.name(task), args, countdown=delay)

    def fan_in(self, calls, tag):
        """A chord of `work` calls, each given as its arguments."""
        work, collect = (self.app.tasks[self.name(task)] for task in ("work", "collect"))
        if self.is_native:
            return shim.gather(work.call(*args) for args in calls).then(collect, tag).enqueue_sync()
        return chord([work.s(*args) for args in calls], collect.s(tag), app=self.app).delay()

    def result(self, job, timeout=WAIT):
        return job.result_sync(timeout) if self.is_native else job.get(timeout=timeout)

    def start_waiting(self, pool, job):
        """A future of the result. A native waiter has made its first read, which alone needs Redis there."""
        outage = self.core.store.link.outage
        before, waiter = outage.answered_at, pool.submit(self.result, job)
        wait_until(lambda: not self.is_native or outage.answered_at > before)
        return waiter

    def open(self, gate):
        (self.folder / gate).touch()

    def events(self, event="start"):
        lines = (line.split() for line in (self.folder / "ledger").read_text().split("\n")[:-1])
        return [Event(tag, int(worker), float(at)) for kind, tag, worker, at in lines if kind == event]

    def starts(self):
        return collections.Counter(event.tag for event in self.events())

    def wait_for_starts(self, count):
        wait_until(lambda: len(self.events()) >= count, WAIT, lambda: f"only {self.starts()} started")

    def run(self, steps):
        return self.core.store.run(steps)

    def letters(self):
        return self.run(dead_letters.letters())

    def lease_end(self, worker):
        """In seconds, by Redis's clock. Each renewal moves it."""
        workers = self.run(command("ZRANGE", Key("workers"), 0, -1))
        [its_id] = [each for each in workers if f"-{worker.pid}-" in each.decode()]
        return float(self.run(command("ZSCORE", Key("workers"), its_id))) / 1000

    def wait_until_it_may_reap(self, worker, is_logged=True):
        """It shows that by reaping a worker that never was. One whose task holds the GIL cannot log that."""
        self.run(command("ZADD", Key("workers"), 0, "nobody"))

        def has_reaped():
            if not is_logged:
                return self.run(command("ZSCORE", Key("workers"), "nobody")) is None
            self.run(command("ZADD", Key("workers"), 0, "nobody"))
            return "Worker nobody is gone" in worker.output()

        wait_until(has_reaped, WAIT, worker.output)
        self.run(command("ZREM", Key("workers"), "nobody"))

    def reap(self, worker):
        """End a worker's lease, and do what the keeper of another would."""

        def steps():
            [its_id] = yield from command("ZRANGE", Key("workers"), 0, -1)
            assert f"-{worker.pid}-" in its_id.decode()
            yield from command("ZADD", Key("workers"), 0, its_id, 1, "reaper")
            renewal = leases.renewal("reaper", 1, 2**40)
            yield Script(renewal.name, (*renewal.args, 0, 0, 0))
            yield from command("ZREM", Key("workers"), "reaper")

        self.run(steps())

    def live_jobs(self):
        return self.run(command("HLEN", Key("jobs")))

    def wait_until_settled(self):
        wait_until(lambda: not self.live_jobs(), WAIT, lambda: f"stranded: {self.run(queries.sizes())}")


def resident_megabytes(worker, with_children=True):
    """Of a worker, its children and its keeper."""
    process = psutil.Process(worker.pid)

    def measure():
        family = (process, *(process.children() if with_children else ()), *keepers_of(worker.pid))
        # A child may be replaced meanwhile, and a sum without it would be too low.
        with contextlib.suppress(psutil.NoSuchProcess):
            return sum(each.memory_info().rss for each in family) / 2**20

    return wait_until(measure)


def side_by_side(scenario, sites):
    """Run `scenario(site)` for all at once, since each mostly waits."""

    def run(site):
        try:
            with site:
                scenario(site)
        except BaseException as error:
            error.add_note(f"With {site} jobs.")
            raise

    sites = list(sites)
    with ThreadPoolExecutor(len(sites)) as pool:
        for future in [pool.submit(run, site) for site in sites]:
            future.result()
