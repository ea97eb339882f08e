"""Counts and states follow from the stored data, whatever workers are doing or whether any is alive."""

import asyncio
import collections
import signal

import pytest

from shim.contrib.monitor.detail import detail
from shim.contrib.monitor.search import Filter, search
from shim.contrib.monitor.snapshot import snapshot
from shim.contrib.monitor.subject import Subject
from shim.core.model.distribution import Distribution, bucket_of
from shim.core.ops import history, queries
from tests.contrib.web import operator
from tests.core.conftest import Site
from tests.support.waiting import wait_until


@pytest.fixture
def site(redis_url, tmp_path, spawn):
    return Site(redis_url, tmp_path, spawn)


def listed(app, state=""):
    return search(app, Filter(state)).rows


def job(app, job_id):
    return detail(Subject(app), job_id)


@pytest.mark.parametrize("pool", ["prefork", "asyncio"])
def test_every_count_and_state_matches_the_tasks_own_record_after_kills_and_aborts(site, pool):
    app, tasks = site.app, site.tasks
    hold = tasks.hold if pool == "prefork" else tasks.hold_async
    first = site.worker(f"--pool={pool}", "-c2", "--name=first", "--lease=2")
    quick = app.enqueue_many_sync(tasks.add.call(number, 1) for number in range(100))
    aborted, lost = hold.enqueue_sync("never"), hold.enqueue_sync("go")
    wait_until(lambda: len(site.notes("started")) == 2)

    def assert_counts(**expected):
        now = int(app.store.run(queries.now()))
        pulse = app.store.run(history.pulse(now - 3600, now + 10)).values()
        for sums in (app.metrics_sync().values(), pulse):
            states = ("succeeded", "failed", "retrying", "aborted", "lost")
            assert (
                +collections.Counter({each: sum(getattr(one, each) for one in sums) for each in states})
                == expected
            )

    # Both slots are busy, so nothing that they have not already written can come later.
    assert_counts(succeeded=100)
    assert {row.id for row in listed(app, "succeeded")} == {each.id for each in quick}

    first.kill()
    wait_until(lambda: len(listed(app, "lost")) == 2)
    assert {(row.state, row.worker) for row in listed(app)[:2]} == {("lost", "first")}
    assert (job(app, lost.id).job.state, lost.status_sync(), listed(app, "running")) == ("lost", "queued", [])
    assert [(queue.ready, queue.running) for queue in snapshot(app).queues] == [(2, 0)]
    assert_counts(succeeded=100)

    assert aborted.abort_sync()
    site.open("go")
    second = site.worker(f"--pool={pool}", "--name=second", "--lease=2")
    lost.result_sync(60)
    wait_until(lambda: aborted.status_sync() == "aborted")
    assert len(site.notes("started")) == 3
    assert_counts(succeeded=101, aborted=1, lost=1)
    assert [(row.state, row.worker) for row in job(app, lost.id).attempts] == [
        ("lost", "first"),
        ("succeeded", "second"),
    ]
    [run] = job(app, aborted.id).attempts
    assert (run.state, run.worker) == ("aborted", "first") and run.took >= 1

    # A worker that starts adds the dead one's journal to the tables, and nothing counts twice.
    second.signal(signal.SIGTERM)
    second.wait()
    asyncio.run(app.run(burst=True))
    assert app.store.run(history.journals()) == []
    assert_counts(succeeded=101, aborted=1, lost=1)
    assert len(listed(app, "succeeded")) == 101
    times = app.store.run(history.distributions())
    assert (times[tasks.add.name].wait.total, times[hold.name].run.total) == (100, 3)


def test_a_timed_out_job_shows_the_run_and_not_its_finalizing(site):
    site.worker("--pool=prefork", "-c1", "--name=only")
    hung = site.tasks.hold.options(timeout=0.5).enqueue_sync("never")
    wait_until(lambda: hung.status_sync() == "failed")
    [run] = job(site.app, hung.id).attempts
    assert (run.state, run.worker) == ("failed", "only") and run.took >= 0.5


def test_jobs_that_came_due_with_no_worker_are_queued(site):
    site.tasks.add.options(delay=3600).enqueue_sync(0, 0)
    due = site.app.enqueue_many_sync(site.tasks.add.options(delay=0.05).call(1, 1) for _ in range(3))
    wait_until(lambda: site.app.queue_size_sync() == 3)
    assert {row.id for row in listed(site.app, "queued")} == {each.id for each in due}
    assert len(listed(site.app, "scheduled")) == 1


def test_a_job_that_is_aborted_in_a_paused_queue_keeps_its_name_and_arguments(site):
    site.app.pause_sync("default")
    waiting = site.tasks.add.enqueue_sync(20, 22)
    assert waiting.abort_sync()
    for row in (job(site.app, waiting.id).job, *listed(site.app), *listed(site.app, "aborted")):
        assert (row.id, row.name, row.arguments, row.state) == (
            waiting.id,
            site.tasks.add.name,
            "(20, 22)",
            "aborted",
        )
    assert len(listed(site.app)) == len(listed(site.app, "aborted")) == 1

    site.app.pause_sync("default", False)
    asyncio.run(site.app.run(burst=True))
    [ended] = job(site.app, waiting.id).attempts
    assert (ended.state, ended.worker, ended.took) == ("aborted", "", None)
    assert "Attempts" in operator(site.app).get(f"/job?id={waiting.id}").text


def test_percentiles_show_the_tail_that_a_mean_hides():
    times = Distribution()
    for seconds in [0.02] * 98 + [60] * 2:
        times.counts[bucket_of(seconds)] += 1
    assert 0.015 <= times.percentile(50) <= 0.025 and 50 <= times.percentile(99) <= 75
    assert (times - times).percentile(50) is None
