import asyncio
import os
import subprocess
import sys

import pytest

from shim import ConfigError, JobFailed, current_task
from tests.support.waiting import eventually, wait_until


async def test_identical_calls_share_one_job(any_app):
    runs = []
    task = any_app.task(name="task", unique=True)(lambda **kwargs: runs.append(kwargs))
    first = await task.enqueue(a=1, b={"x": 1, "y": 2})
    assert await task.enqueue(b={"y": 2, "x": 1}, a=1) == first
    assert await task.enqueue(a=2, b={"x": 1, "y": 2}) != first
    await any_app.run(burst=True)
    assert len(runs) == 2


async def test_duplicates_collapse_in_a_batch_and_by_name(app, new_app):
    task = app.task(name="task", unique=True)(lambda number: number)
    jobs = await app.enqueue_many(task.call(number % 3) for number in range(500))
    by_name = await new_app(namespace=app.namespace).ref("task", unique=True).enqueue(1)
    assert len(jobs) == 500 and jobs[1] == jobs[499] and by_name.id == jobs[1].id
    assert await app.queue_size() == 3


async def test_before_any_worker_a_producer_by_name_agrees_by_position(app, new_app):
    task = app.task(name="task", unique=True)(lambda number, full=False: number)
    by_name = new_app(namespace=app.namespace).ref("task", unique=True)
    assert (await by_name.enqueue(1)).id == (await task.enqueue(number=1, full=False)).id


async def test_options_switch_it_either_way(app):
    unique, plain = app.task(name="a", unique=True)(print), app.task(name="b")(print)
    assert await unique.options(unique=False).enqueue() != await unique.options(unique=False).enqueue()
    assert await plain.options(unique=True).enqueue() == await plain.options(unique=True).enqueue()
    with pytest.raises(ConfigError, match="unique=False"):
        await plain.call().then(unique).enqueue()


def test_identity_is_the_same_in_every_process():
    code = (
        "import shim; print(shim.App('memory://').ref('t', unique=True).call({'a', 'b', 'c', 'd'}).new_id())"
    )
    ids = {
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(ids) == 1


async def test_it_holds_while_running_and_retrying(app, work):
    release, attempts = asyncio.Event(), []

    @app.task(unique=True, retries=1, backoff=3600)
    async def task():
        attempts.append(current_task().attempt)
        await release.wait()
        raise ValueError

    await work(app)
    job = await task.enqueue()
    await eventually(lambda: attempts)
    assert await task.enqueue() == job
    release.set()
    await eventually(app.queue_sizes)
    assert await (await task.enqueue()).status() == "scheduled"
    assert (attempts, await app.queue_size()) == ([1], 0)


async def test_after_any_ending_the_call_starts_afresh(any_app):
    answers = [ValueError(), 1, 2]

    @any_app.task(unique=True)
    def task():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    job = await task.enqueue()
    await any_app.run(burst=True)
    with pytest.raises(JobFailed):
        await job.result(0)
    for expected in (1, 2):
        await (await task.enqueue()).abort()
        job = await task.enqueue()
        assert await job.status() == "queued"
        await any_app.run(burst=True)
        assert await job.result(0) == expected


def test_it_holds_through_recovery_and_a_dead_worker_leaves_no_lock(site):
    hold = site.tasks.hold.options(unique=True)
    doomed, job = site.worker("--lease=2"), hold.enqueue_sync("go")
    wait_until(lambda: site.notes("started"))
    doomed.kill()
    assert hold.enqueue_sync("go") == job and site.app.queue_size_sync() == 0
    site.open("go")
    site.worker("--lease=3")
    job.result_sync(60)
    hold.enqueue_sync("go").result_sync(60)
    assert len(site.notes("started")) == 3
