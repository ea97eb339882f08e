import asyncio
import os
import threading
import time
from types import SimpleNamespace

import psutil
import pytest

from shim import JobFailed, current_task
from shim.core.worker import attempt
from shim.core.worker.aio import timeout
from tests.support.waiting import wait_until


async def test_a_deadline_is_soft_and_zero_is_already_exceeded(any_app):
    stages = []

    @any_app.task(deadline=0)
    def staged():
        stages.append("first")
        current_task().checkpoint()
        stages.append("second")

    late = await staged.enqueue()
    await any_app.run(burst=True)
    with pytest.raises(JobFailed, match="DeadlineExceeded"):
        await late.result(0)
    await any_app.enqueue_many([staged.options(deadline=deadline).call() for deadline in (None, 600)])
    await any_app.run(burst=True, concurrency=1)
    assert stages == ["first", "first", "second", "first", "second"]


async def test_callable_options_are_read_for_each_attempt(app, monkeypatch):
    monkeypatch.setenv("BUDGET", "0")
    seen = []

    @app.task(retries=lambda: 5, backoff=0, deadline=lambda: float(os.environ["BUDGET"]), timeout=lambda: 60)
    def task():
        current_task().checkpoint()
        return current_task().attempt

    @task.on_running
    def raise_the_budget(context):
        seen.append(context.deadline)
        os.environ["BUDGET"] = "600"

    job = await task.enqueue()
    await app.run(burst=True)
    assert (await job.result(0), seen) == (2, [0, 600])


def test_a_changed_file_applies_with_no_restart(site):
    site.worker()
    for retries, attempts in [("0", ["1"]), ("2", ["1", "1", "2", "3"]), ("many", ["1", "1", "2", "3"])]:
        (site.folder / "retries").write_text(retries)
        with pytest.raises(JobFailed, match="ValueError"):
            site.tasks.fail.enqueue_sync().result_sync(60)
        assert site.notes("attempts") == attempts


async def test_an_async_attempt_has_ended_before_its_retry_starts(app, monkeypatch):
    monkeypatch.setattr(timeout, "CANCEL_AGAIN_AFTER", 600)
    events = []

    @app.task(timeout=0.05, retries=1, backoff=0)
    async def stubborn():
        events.append("start")
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await asyncio.sleep(0.1)
            events.append("end")

    job = await stubborn.enqueue()
    await app.run(burst=True)
    with pytest.raises(JobFailed, match="TimeoutError"):
        await job.result(0)
    assert events == ["start", "end"] * 2


async def test_only_a_sync_task_with_a_timeout_leaves_the_process(app):
    where = app.task(name="where")(
        lambda: [os.getpid(), threading.current_thread() is threading.main_thread()]
    )
    jobs = [await where.enqueue(), await where.options(timeout=60).enqueue()]
    await app.run(burst=True)
    assert await jobs[0].result(0) == [os.getpid(), False]
    assert (await jobs[1].result(0))[0] != os.getpid()


def test_a_hung_task_is_killed_before_its_retry_and_its_neighbour_is_unharmed(site, pool):
    site.worker(pool, "-c3")
    neighbour = site.tasks.hold.enqueue_sync("go")
    with pytest.raises(JobFailed, match="timeout of 1 s"):
        site.tasks.hang.enqueue_sync().result_sync(60)
    assert (len(site.notes("hung")), site.notes("earlier attempt")) == (2, ["gone"])
    site.open("go")
    neighbour.result_sync(60)
    assert len(site.notes("started")) == 1


def test_an_async_task_is_cancelled_in_a_prefork_child_too(site):
    never_kills = (
        "import sys, shim.cli, shim.core.worker.pool.host as host; "
        "host._CANCEL_GRACE = 3600; sys.exit(shim.cli.main())"
    )
    site.worker("--pool=prefork", "-c1", program=("-c", never_kills))
    with pytest.raises(JobFailed, match="TimeoutError"):
        site.tasks.hold_async.options(timeout=0.2).enqueue_sync("never").result_sync(60)
    assert site.notes("unwound") == ["never"]


def test_a_timeout_runs_finally_and_kills_the_tasks_subprocesses(site, pool):
    site.worker(pool, "-c1")
    with pytest.raises(JobFailed, match="TimeoutError"):
        site.tasks.hang_with_a_subprocess.enqueue_sync().result_sync(60)

    def is_gone():
        try:
            return psutil.Process(int(site.notes("subprocess")[0])).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(is_gone)
    assert site.notes("unwound") == ["subprocess"]


def test_unchanged_progress_restarts_a_sync_timeout(site, pool):
    site.worker(pool, "-c1")
    job = site.tasks.plod.enqueue_sync(7)
    assert list(job.progress_sync())[-1].message == "done"
    assert job.result_sync(0) == "finished"


async def test_unchanged_progress_restarts_an_async_timeout(app, monkeypatch):
    # Only the task moves the clock, so no pause of the process counts as its silence.
    clock = SimpleNamespace(now=time.monotonic(), monotonic=lambda: clock.now)
    for module in (attempt, timeout):
        monkeypatch.setattr(module, "time", clock)

    @app.task(timeout=0.05)
    async def plod(reports):
        for _ in range(4):
            clock.now += 0.03
            if reports:
                current_task().progress(0)
            await asyncio.sleep(0.06)  # The watchdog's timer is due sooner.

    for reports, status in [(True, "succeeded"), (False, "failed")]:
        job = await plod.enqueue(reports)
        await app.run(burst=True)
        assert await job.status() == status
