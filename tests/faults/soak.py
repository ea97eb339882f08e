"""Runs many jobs through both APIs under random kills, freezes and dropped replies, and accounts for each.

python -m tests.faults.soak [--jobs 100000] [--seed 1]
"""

import argparse
import collections
import contextlib
import io
import random
import re
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import psutil

from shim import BrokerError
from shim.core.redis import outages
from shim.core.redis.requests import Key, command
from tests.faults.site import SHORT_LEASE, Site, resident_megabytes, side_by_side
from tests.support.processes import keepers_of
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

DROP_RATE = 0.005
CHORD_SIZE = 10
MOST_WAITING = 500
# A job is settled a moment after it starts, so harm that comes this much later may still lose it.
SLACK = 2.0

# One job in this many holds the GIL for longer than a lease.
SOLVER_EVERY = 1000
SOLVER_SECONDS = 1.5 * SHORT_LEASE

HARMS = (
    "kills",
    "kills that spare the keeper",
    "kills of a child",
    "kills of the keeper",
    "freezes",
    "freezes",
)
SITES = {
    "asyncio": {"kind": "asyncio"},
    "prefork": {"kind": "prefork"},
    "late": {"kind": "late"},
    "early": {"kind": "early"},
    "threads": {"kind": "early", "pool": "threads"},
    "bridged": {"kind": "late", "bridged": True},
    "br. solo": {"kind": "early", "pool": "solo", "bridged": True},
}
FAULTS = (
    "lost",
    "stranded",
    "doubled without cause",
    "early jobs run twice",
    "unharmed workers reaped",
    "started out of order",
    "started past a limit",
)
LIMITS = {"in_order": 1, "limited": 2}
WITH_KEYS = {"SHOP_KEYS": "1"}


class Soak:
    """One kind of job. One worker is never harmed, so that its memory shows any leak."""

    def __init__(self, site, proxy, count, seed):
        self.site, self.proxy, self.count, self.seed = site, proxy, count, seed
        self.sent = []
        self.keyed = collections.defaultdict(list)
        self.solvers = set()
        self.harms = collections.defaultdict(list)
        self.report = collections.Counter()
        self._over = threading.Event()

    def run(self):
        site = self.site
        drops = random.Random(f"drop {self.seed} {site}")
        self.proxy.drops = lambda request: drops.random() < DROP_RATE
        witness = site.worker(2, env=WITH_KEYS)
        with ThreadPoolExecutor(1) as pool:
            harming = pool.submit(self._harm, random.Random(f"harm {self.seed} {site}"))
            try:
                dice = random.Random(f"send {self.seed} {site}")
                self._send(range(self.count // 10), dice)
                # An asyncio worker forks only if a job is lost twice, which is no leak.
                warm = resident_megabytes(witness, site.forks)
                self._send(range(self.count // 10, self.count), dice)
            finally:
                self._over.set()
            harming.result()
        with contextlib.suppress(AssertionError):
            site.wait_until_settled()
        self.proxy.drops = lambda request: False
        self.report["dropped replies"] = len(self.proxy.dropped)
        self.report["stranded"] = site.live_jobs()
        self.report["worker's growth, MB"] = round(resident_megabytes(witness, site.forks) - warm, 1)
        self.report["unharmed workers reaped"] = witness.output().count("silent for too long")
        self._account()
        self.report["keys left with no expiry"] = self._lasting_keys()

    def _send(self, numbers, dice):
        site, tags = self.site, collections.deque(map(str, numbers))
        while tags:
            if dice.random() < 0.02:
                wait_until(lambda: site.live_jobs() < MOST_WAITING, 300)
            # A chord's state is kept differently in each mode, and this sender is standalone.
            is_chord = dice.random() < 0.02 and len(tags) >= CHORD_SIZE and not site.bridged
            size = CHORD_SIZE if is_chord else 1
            last, *members = sent = [tags.popleft() for _ in range(size)]
            try:
                if members:
                    job = site.fan_in([(tag, dice.random() / 200) for tag in members], last)
                elif self.report["jobs"] >= SOLVER_EVERY * (self.report["jobs that held the GIL"] + 0.2):
                    job = site.send("solve", last, SOLVER_SECONDS)
                    self.solvers.add(last)
                    self.report["jobs that held the GIL"] += 1
                elif dice.random() < 0.3:
                    task, key = dice.choice(list(LIMITS)), dice.choice("aab")
                    job = site.send(task, last, dice.random() / 50, key)
                    self.keyed[task, key].append(last)
                    self.report["jobs with a key"] += 1
                else:
                    job = site.send("work", last, dice.random() / 200, delay=dice.choice([None] * 9 + [1]))
            except BrokerError:
                self.report["sends refused"] += size
            else:
                self.sent.append((job.id, sent))
                self.report["jobs"] += size

    def _harm(self, dice):
        victim = self.site.worker(3, env=WITH_KEYS)
        while not self._over.wait(dice.uniform(0.5, 4)):
            harm, began = dice.choice(HARMS), time.monotonic()
            children = psutil.Process(victim.pid).children() if self.site.forks else []
            if harm == "freezes":
                victim.signal_group(signal.SIGSTOP)
                time.sleep(dice.uniform(0, 2 * SHORT_LEASE))
                victim.signal_group(signal.SIGCONT)
            elif harm == "kills of a child" and children:
                with contextlib.suppress(psutil.NoSuchProcess):  # A revoke or a fence may have ended it.
                    dice.choice(children).kill()
            elif harm == "kills of the keeper":
                for keeper in keepers_of(victim.pid):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        keeper.kill()
                # A job that holds the GIL keeps the worker from starting another.
                wait_until(lambda pid=victim.pid: keepers_of(pid))
            elif harm == "kills that spare the keeper":
                victim.signal_group(signal.SIGKILL)
                victim.popen.wait()
            else:
                harm = "kills"
                victim.kill()
            self.harms[victim.pid].append((began, time.monotonic()))
            self.report[harm] += 1
            if victim.popen.poll() is not None:
                victim = self.site.worker(3, env=WITH_KEYS)

    def _account(self):
        site, report = self.site, self.report
        runs = collections.defaultdict(list)
        for event in site.events():
            runs[event.tag].append(event)
        ended = {event.tag for event in site.events("end")}
        solving = sorted((start for tag in self.solvers for start in runs[tag]), key=lambda start: start.at)
        condemned = {letter.id for letter in site.letters() if letter.reason.startswith("WorkerLost")}
        for job_id, tags in self.sent:
            starts = runs[tags[0]]
            state = (
                site.app.job(job_id).status_sync() if site.is_native else site.app.AsyncResult(job_id).state
            )
            if state in ("succeeded", "SUCCESS"):
                report["lost"] += sum(tag not in ended for tag in tags)
            elif site.kind == "early" and "WorkerLostError" in repr(site.app.AsyncResult(job_id).result):
                report["failed with WorkerLostError"] += 1
            elif (
                job_id in condemned and starts[1:] and all(self._was_harmed(each, solving) for each in starts)
            ):
                report["dead letters after four harms"] += 1
            else:
                report["lost"] += len(tags)
        for starts in filter(None, runs.values()):
            report["repeats"] += len(starts) - 1
            report["early jobs run twice"] += site.kind == "early" and len(starts) > 1
            report["doubled without cause"] += (
                sum(not self._was_harmed(start, solving) for start in starts) > 1
            )
        self._check_keys(solving)

    def _check_keys(self, solving):
        """A worker that is frozen or cut off may start a job late, or run it on after it was recovered."""
        events = [(each, 1) for each in self.site.events()] + [(each, -1) for each in self.site.events("end")]
        events.sort(key=lambda pair: pair[0].at)
        for (task, _), tags in self.keyed.items():
            places, latest, running = {tag: place for place, tag in enumerate(tags)}, 0, set()
            for event, change in (pair for pair in events if pair[0].tag in places):
                if change < 0:
                    running.discard((event.tag, event.worker))
                    continue
                if not self._was_harmed(event, solving):
                    self.report["started out of order"] += task == "in_order" and places[event.tag] < latest
                    self.report["started past a limit"] += len(running) >= LIMITS[task]
                    running.add((event.tag, event.worker))
                latest = max(latest, places[event.tag])

    def _lasting_keys(self):
        """Once the dead are reaped and the live workers have left. The namespace's format stays."""
        wait_until(lambda: self.site.run(command("ZCARD", Key("workers"))) <= 2)
        for worker in self.site.core.workers_sync():
            worker.stop_sync()
        self.site.core.discard_sync(*self.site.letters())  # Those of lost jobs are kept for good.
        space = self.site.core.store.server_info()[f"db{self.site.core.store.address.db}"]
        keys, expiring = map(int, re.match(r"keys=(\d+),expires=(\d+)", space).groups())
        return keys - expiring

    def _was_harmed(self, start, solving):
        settled_by = start.at + SLACK
        # While a job holds the GIL, neither it nor its neighbours in that process are settled.
        for solver in solving:
            stalls_it = solver.tag == start.tag or not self.site.forks
            if stalls_it and solver.worker == start.worker and solver.at < settled_by:
                settled_by = max(settled_by, solver.at + SOLVER_SECONDS + SLACK)
        return any(
            began < settled_by and start.at < until + SLACK for began, until in self.harms[start.worker]
        )


def soak(jobs, seed):
    """A report for each kind of job."""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(RedisServer(stack.enter_context(tempfile.TemporaryDirectory())))
        # The proxies run in this process, so its own busy threads can hold up a reply for seconds.
        stack.enter_context(mock.patch.object(outages, "PATIENCE", 60))
        soaks = {}
        for db, options in enumerate(SITES.values()):
            proxy = stack.enter_context(Proxy(server))
            site = Site(url=proxy.url(db), lease=SHORT_LEASE, **options)
            soaks[site] = Soak(site, proxy, jobs // len(SITES), seed)
        side_by_side(lambda site: soaks[site].run(), soaks)
        return {name: each.report for name, each in zip(SITES, soaks.values(), strict=True)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    options, started = parser.parse_args(), time.monotonic()
    logs, failed = io.StringIO(), True
    try:
        with contextlib.redirect_stdout(logs):
            reports = soak(options.jobs, options.seed)
        failed = any(report[fault] for report in reports.values() for fault in FAULTS)
    finally:
        if failed:
            print(logs.getvalue(), file=sys.stderr)
    rows = dict.fromkeys(["jobs", *FAULTS, *sorted(row for report in reports.values() for row in report)])
    print(f"{'':30}" + "".join(f"{kind:>10}" for kind in reports))
    for row in rows:
        print(f"{row:30}" + "".join(f"{report[row]:>10,}" for report in reports.values()))
    print(f"It took {time.monotonic() - started:.0f} s.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
