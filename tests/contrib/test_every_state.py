"""The commands and pages, for jobs in the states that lie between the usual ones."""

import asyncio
import json
import signal

import pytest

from shim.compat import group
from tests.contrib.web import operator
from tests.core.conftest import Site
from tests.support.waiting import wait_until


@pytest.fixture
def site(redis_url, tmp_path, spawn):
    return Site(redis_url, tmp_path, spawn)


@pytest.fixture
def listed(command):
    return lambda app, *flags: [
        (job["id"], job["state"]) for job in command(app, "jobs", "--json", *flags).json
    ]


def drain(app):
    asyncio.run(app.run(burst=True))


def test_a_replayed_job_is_listed_as_waiting(idle_native, command, listed):
    app = idle_native

    @app.task(name="boom")
    def boom() -> None:
        raise LookupError("gone")

    job = boom.enqueue_sync()
    drain(app)
    assert listed(app) == [(job.id, "failed")]
    assert command(app, "dead", "replay", job.id).code == 0
    assert listed(app) == listed(app, "--task=boom") == [(job.id, "queued")]
    assert listed(app, "--state=failed") == listed(app, "--error=LookupError") == [(job.id, "failed")]


def test_a_job_that_handed_itself_back_is_not_lost(idle_native, redis_url, gate, spawn, shown, listed):
    app, argv = idle_native, ("-m", "shim", "-A", "tests.contrib.shop:native", "worker")
    job = app.tasks["stock.reindex"].enqueue_sync(gate)
    worker = spawn(*argv, env={"SHOP_URL": redis_url})
    shown(app, job.id, "running")
    worker.signal(signal.SIGTERM)
    worker.wait()
    assert listed(app) == listed(app, "--state=queued") == [(job.id, "queued")]
    assert listed(app, "--state=lost") == []
    assert "checkpoint" in shown(app, job.id, "queued")["reason"]
    spawn(*argv, env={"SHOP_URL": redis_url})
    assert shown(app, job.id, "running")["reason"] == ""


def test_a_job_that_runs_again_does_not_say_that_its_worker_is_lost(site, shown):
    first = site.worker("--pool=prefork", "-c1", "--lease=2")
    job = site.tasks.hold.enqueue_sync("go")
    wait_until(lambda: site.notes("started"))
    first.kill()
    shown(site.app, job.id, "lost")
    assert "<dt>Last ran</dt>" in operator(site.app).get(f"/job?id={job.id}").text
    site.worker("--lease=2")
    assert shown(site.app, job.id, "running")["reason"] == "An earlier run was cut short"
    site.open("go")


def test_a_workflow_shows_a_step_whose_worker_is_frozen(site, shown):
    worker = site.worker("--lease=2")
    last = site.tasks.hold_async.call("never").then(site.tasks.add, 1).enqueue_sync()
    wait_until(lambda: site.notes("started"))
    worker.signal(signal.SIGSTOP)
    try:
        wait_until(lambda: not site.app.workers_sync())
        steps = shown(site.app, last.id, "blocked")["workflow"]
        assert [step["state"] for step in steps] == ["lost", "blocked"]
    finally:
        worker.kill()


def test_aborted_jobs_that_cannot_end_yet_are_listed(site, listed):
    last = site.tasks.add.options(queue="unserved").call(1, 2).then(site.tasks.add, 3).enqueue_sync()
    unknown = site.app.ref("nobody.knows").enqueue_sync()
    assert last.abort_sync() and unknown.abort_sync()
    expected = {(last.id, "aborted"), (unknown.id, "aborted")}
    assert expected <= set(listed(site.app, "--state=aborted"))
    site.worker("-Q", "default")
    site.tasks.add.enqueue_sync(1, 1).result_sync(60)
    wait_until(lambda: expected <= set(listed(site.app, "--state=aborted")))


def test_a_job_that_was_aborted_before_it_was_due_has_not_ended_in_the_future(site):
    job = site.tasks.add.options(delay=3600).enqueue_sync(1, 2)
    assert job.abort_sync()
    client = operator(site.app)
    assert "<dt>Due</dt>" in client.get(f"/job?id={job.id}").text
    drain(site.app)
    assert "<dt>Ended</dt>" in client.get(f"/job?id={job.id}").text


def test_an_expired_job_is_found_by_its_error(site, command, listed):
    job = site.tasks.add.options(delay=0.05, expires=0.01).enqueue_sync(1, 2)
    wait_until(lambda: job.status_sync() == "queued")
    drain(site.app)
    assert listed(site.app, "--error=Expired") == listed(site.app, "--match=Expired") == [(job.id, "failed")]
    assert [each["error"] for each in command(site.app, "dead", "groups", "--json").json] == ["Expired"]


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (["bad"], "OSError: bad"),
        ([2, "bad"], "OSError: (2, 'bad')"),
        ([], "OSError"),
        ("bad", "OSError: bad"),
    ],
)
def test_a_stored_error_reads_as_the_exception_does(idle, command, message, reason):
    record = {"status": "FAILURE", "result": {"exc_type": "OSError", "exc_message": message}}
    idle.backend.set(idle.backend.get_key_for_task("skipped"), json.dumps(record))
    assert command(idle, "jobs", "skipped", "--json").json["reason"] == reason


def test_a_groups_id_matches_its_members(idle, listed):
    sent = group(idle.tasks["orders.total"].s([number]) for number in range(2)).delay()
    assert set(listed(idle, "--match", sent.id)) == {(each.id, "queued") for each in sent.results}


def test_an_age_from_before_1970_does_not_claim_a_trimmed_history(idle_native, command):
    assert command(idle_native, "jobs", "--since=99999d") == (0, "No job matches.\n", "")


@pytest.mark.parametrize("argv", [("jobs",), ("jobs", "--queue"), ("dead", "list", "--queue")])
def test_an_id_or_queue_that_is_not_utf8_is_refused(idle_native, command, argv):
    ran = command(idle_native, *argv, "\udcff")
    assert ran.code == 2 and "is not UTF-8" in ran.err


def test_doctor_gives_commands_that_can_be_pasted(site, command):
    site.app.pause_sync("on hold")
    site.tasks.add.options(queue="no worker").enqueue_sync(1, 2)
    report = command(site.app, "doctor").out
    assert "shim -A APP resume 'on hold'" in report and "shim -A APP worker -Q 'no worker'" in report


def test_the_workers_help_gives_each_pools_concurrency(idle, idle_native, command):
    for app, default in ((idle, "32 with -P asyncio"), (idle_native, "number of CPUs with -P prefork")):
        assert default in " ".join(command(app, "worker", "--help").out.split())
