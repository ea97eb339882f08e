"""Workers that are killed or frozen, and jobs that kill them."""

import itertools
import re
import signal
import time

import pytest

from shim import JobFailed
from shim.compat.exceptions import ChordError, WorkerLostError
from shim.core.worker.execute import MAX_LOSSES
from tests.faults.site import ENDLESS_LEASE, NATIVE, SHORT_LEASE, Site, side_by_side
from tests.support.waiting import wait_until

TEN = [f"job{number}" for number in range(10)]


def test_a_killed_workers_jobs_end_elsewhere_within_30_s_under_default_settings(for_each):
    def scenario(site):
        doomed = site.worker(10)
        jobs = [site.send("work", tag, 0, "gate") for tag in TEN]
        site.wait_for_starts(10)
        survivor = site.worker(10)
        doomed.kill()
        killed_at = time.monotonic()
        site.open("gate")
        if site.kind == "early":
            for job in jobs:
                with pytest.raises(WorkerLostError):
                    site.result(job)
        else:
            assert [site.result(job) for job in jobs] == [survivor.pid] * 10
        assert time.monotonic() - killed_at < 30
        site.wait_until_settled()
        assert site.starts() == dict.fromkeys(TEN, 1 if site.kind == "early" else 2)
        letters = {letter.id: letter.reason.partition(":")[0] for letter in site.letters()}
        assert letters == ({job.id: "WorkerLostError" for job in jobs} if site.kind == "early" else {})

    for_each(scenario)


def test_a_long_job_and_a_long_countdown_run_once(for_each):
    def scenario(site):
        holder, lease_ends = site.worker(), set()
        sent_at, long = time.monotonic(), 2.2 * SHORT_LEASE
        jobs = [site.send("work", "long", 0, "gate"), site.send("work", "later", delay=long)]
        site.wait_for_starts(1)
        site.worker(lease=ENDLESS_LEASE, wait=False)

        def has_kept_renewing():
            """A stall delays some renewals, so the shortest gap is the one that the worker means."""
            lease_ends.add(site.lease_end(holder))
            gaps = [later - earlier for earlier, later in itertools.pairwise(sorted(lease_ends))]
            return sum(gaps) > long and min(gaps) < SHORT_LEASE / 2

        wait_until(has_kept_renewing, message=lambda: f"its lease ended at {sorted(lease_ends)}")
        wait_until(lambda: len(site.core.workers_sync()) == 2)
        site.open("gate")
        for job in jobs:
            site.result(job)
        site.wait_until_settled()
        assert site.starts() == {"long": 1, "later": 1}
        assert site.events()[-1].at >= sent_at + long

    for_each(scenario, lease=SHORT_LEASE)


def test_a_job_that_kills_its_process_is_a_dead_letter_and_its_neighbours_finish(for_each):
    def scenario(site):
        poison = site.send("die", "poison")
        neighbours = [site.send("work", tag, 0.2) for tag in TEN]
        worker = site.worker(4, wait=False)

        def keep_a_worker_up():
            nonlocal worker
            if worker.popen.poll() is not None:
                worker = site.worker(4, wait=False)
            return not site.live_jobs()

        wait_until(keep_a_worker_up, 120)
        with pytest.raises(JobFailed if site.is_native else WorkerLostError, match=r"WorkerLost|prematurely"):
            site.result(poison)
        assert all(site.result(job) for job in neighbours)
        assert [letter.id for letter in site.letters()] == [poison.id]
        assert site.starts()["poison"] == (1 if site.kind == "early" else MAX_LOSSES)

    for_each(scenario, lease=SHORT_LEASE)


def test_killing_the_worker_of_a_chords_member(for_each):
    def scenario(site):
        doomed = site.worker()
        job = site.fan_in([("quick",), ("held", 0, "gate")], "callback")
        site.wait_for_starts(2)
        wait_until(lambda: site.live_jobs() == 2)
        doomed.kill()
        site.worker()
        site.open("gate")
        if site.kind == "early":
            wait_until(job.failed)
            assert isinstance(job.result, ChordError) and "WorkerLostError" in str(job.result)
        else:
            assert site.result(job) == 2
        site.wait_until_settled()
        again = {"held": 1} if site.kind == "early" else {"held": 2, "callback": 1}
        assert site.starts() == {"quick": 1, **again}

    for_each(scenario, lease=SHORT_LEASE)


def test_a_frozen_workers_late_outcome_is_fenced(for_each):
    def scenario(site):
        frozen = site.worker(1)
        job = site.send("work", "job", 0, "gate")
        site.wait_for_starts(1)
        frozen.signal_group(signal.SIGSTOP)
        other = site.worker(1)
        site.open("gate")
        site.wait_until_settled()
        other.kill()
        frozen.signal_group(signal.SIGCONT)

        # It has one slot, so it has offered its late outcome, or stopped that job, before it runs this.
        assert site.result(site.send("work", "after")) == frozen.pid
        if site.kind == "early":
            assert isinstance(job.result, WorkerLostError)
        else:
            assert site.result(job) == other.pid

    for_each(scenario, lease=SHORT_LEASE)


def test_a_burst_worker_stays_for_the_jobs_of_a_worker_that_is_gone(for_each):
    def scenario(site):
        doomed = site.worker()
        job = site.send("work", "job", 0, "gate")
        site.wait_for_starts(1)
        doomed.kill()
        site.open("gate")
        wait_until(lambda: not site.core.workers_sync())
        burst = site.worker(1, "--burst", wait=False)
        assert burst.wait() == 0
        assert site.result(job, timeout=0) == burst.pid

    for_each(scenario, NATIVE, lease=2)


def test_a_new_task_name_waits_for_a_new_worker(for_each):
    def scenario(site):
        old = site.worker(1)
        job = site.send("new", "new")
        old.wait_for(site.name("new"))
        assert site.result(site.send("work", "old")) == old.pid
        assert site.starts() == {"old": 1}
        # While both run, chance decides which of them gets each try.
        old.popen.terminate()
        new = site.worker(1, env={"SHOP_NEW_RELEASE": "1"})
        assert site.result(job) == new.pid
        assert site.letters() == []

    for_each(scenario, ("asyncio", "early"))


def test_a_workers_wrong_clock_changes_nothing(new_redis_url):
    hours = {Site(kind, new_redis_url()): off for kind in ("asyncio", "early") for off in (-5, 5)}

    def scenario(site):
        skewed = (
            "import sys, time, time_machine, shim.cli;"
            f"time_machine.travel(time.time() + {hours[site]} * 3600).start();"
            "sys.exit(shim.cli.main())"
        )
        # By its own clock, the worker that is ahead would find even an endless lease lapsed, and reap.
        is_ahead = hours[site] > 0
        honest = site.worker(1, lease=ENDLESS_LEASE if is_ahead else SHORT_LEASE)
        held = site.send("work", "held", 0, "gate")
        site.wait_for_starts(1)
        wrong = site.worker(1, program=("-c", skewed), lease=SHORT_LEASE if is_ahead else ENDLESS_LEASE)
        sent_at = time.monotonic()
        site.send("send_later", site.name("work"), "later", 2)  # The wrong clock sends it.
        site.wait_for_starts(2)
        assert site.events()[1][:2] == ("later", wrong.pid)
        assert site.events()[1].at >= sent_at + 1.9
        site.wait_until_it_may_reap(wrong if is_ahead else honest)
        site.open("gate")
        assert site.result(held) == honest.pid
        assert set(re.findall(r"Worker (\S+) is gone", honest.output() + wrong.output())) == {"nobody"}

    side_by_side(scenario, hours)
