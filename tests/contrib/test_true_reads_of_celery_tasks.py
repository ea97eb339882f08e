"""What `status`, `jobs` and `/metrics` say of Celery tasks, against what those tasks wrote down."""

import json
from collections import Counter

import pytest
from prometheus_client.parser import text_string_to_metric_families

from shim.compat import Celery
from tests.contrib.web import BEARER, stranger
from tests.support.processes import Process
from tests.support.waiting import wait_until

STATES = ("succeeded", "failed", "retrying", "aborted", "lost")
SEND = """
from shim.compat import chord
from tests.contrib.witness import *
for _ in range(20): quick.delay()
flaky.apply_async(task_id="flaky").get(propagate=False)
late.apply_async(task_id="aborted")
early.apply_async(task_id="early")
chord([late.s().set(task_id="late")], total.s().set(task_id="body")).delay()
"""


@pytest.mark.parametrize("bridged", ["0", "1"], ids=["standalone", "bridged"])
def test_every_count_and_state_matches_after_kills_aborts_and_a_replay(
    redis_url, tmp_path, command, shown, bridged
):
    env = {
        "WITNESS_URL": redis_url,
        "WITNESS_FOLDER": str(tmp_path),
        "SHIM_BRIDGE": bridged,
        "C_FORCE_ROOT": "1",
    }
    app = Celery(broker=redis_url, backend=redis_url, set_as_current=False)
    client = stranger(app)
    (tmp_path / "notes").touch()

    def worker(name):
        argv = (
            "-m",
            "shim",
            "-A",
            "tests.contrib.witness",
            "worker",
            "-c3",
            "--lease=2",
            "-n",
            f"{name}@test",
        )
        return Process(*argv, env=env)

    def notes():
        return [json.loads(line) for line in (tmp_path / "notes").read_text().split("\n")[:-1]]

    def listed(state):
        return command(app, "jobs", "--json", "--limit=0", "--state", state).json

    def assert_true(cut_short, ready, running):
        """A task cannot write down that it was killed, so `cut_short` has those runs."""
        runs = [(job_id, name, event) for job_id, name, event, _ in notes() if event in STATES] + cut_short
        counts, names = Counter((name, state) for _, name, state in runs), {name for _, name, _ in runs}
        status = command(app, "status", "--json", "-t", 0).json
        tasks = [task for task in status["tasks"] if task["name"] in names]
        assert +Counter({(task["name"], state): task[state] for task in tasks for state in STATES}) == counts
        assert [(queue["ready"], queue["running"]) for queue in status["queues"]] == [(ready, running)]
        families = text_string_to_metric_families(client.get("/metrics", headers=BEARER).text)
        metrics = {
            (one.name, *map(one.labels.get, sorted(one.labels))): one.value
            for each in families
            for one in each.samples
        }
        for name in names:
            assert [metrics["shim_attempts_total", state, name] for state in STATES] == [
                counts[name, state] for state in STATES
            ]
            assert metrics["shim_run_seconds_count", name] == sum(counts[name, state] for state in STATES)
        assert [metrics["shim_queue_jobs", "celery", state] for state in ("ready", "running")] == [
            ready,
            running,
        ]
        assert metrics["shim_dead_letters",] == status["dead"] == len(listed("dead"))
        ended = [job for state in STATES for job in listed(state) if job["took"] is not None]
        assert sorted(
            (job["id"], job["name"], job["state"]) for job in ended if job["name"] in names
        ) == sorted(runs)

    with worker("first") as first:
        wait_until(app.native.workers_sync, timeout=120)
        with Process("-c", SEND, env=env) as sender:
            assert sender.wait(120) == 0, sender.output()
        wait_until(lambda: [event for _, _, event, _ in notes()].count("started") == 3, message=first.output)
        assert_true([], ready=0, running=3)
        progress = wait_until(lambda: shown(app, "late", "running")["progress"])
        assert progress == {"percent": 25, "message": "HOLDING", "meta": "{'current': 1, 'total': 4}"}
        assert shown(app, "body", "blocked")["name"] == "total"
        assert [job["id"] for job in command(app, "jobs", "--json", "--task", "total").json] == ["body"]
        first.kill()

    wait_until(lambda: len(listed("lost")) == 3)
    assert {(job["id"], job["worker"]) for job in listed("lost")} == {
        (each, "first@test") for each in ("aborted", "early", "late")
    }
    assert listed("running") == []
    assert_true([], ready=3, running=0)

    assert command(app, "jobs", "aborted", "--abort").code == 0
    assert command(app, "dead", "replay", "--error", "TimeoutError").out == "Replayed 1 job.\n"
    (tmp_path / "go").touch()
    with worker("second"):
        wait_until(app.native.workers_sync, timeout=120)
        ends = {
            "body": ("succeeded", 1),
            "aborted": ("aborted", 1),
            "early": ("dead", 1),
            "late": ("succeeded", 2),
            "flaky": ("dead", 4),
        }
        jobs = {job_id: shown(app, job_id, *end) for job_id, end in ends.items()}
        cut_short = [("aborted", "late", "aborted"), ("early", "early", "failed"), ("late", "late", "lost")]
        assert_true(cut_short, ready=0, running=0)
    workers = [
        [each["worker"] for each in jobs[job_id]["attempts"]] for job_id in ("aborted", "early", "late")
    ]
    assert workers == [["first@test"], ["first@test"], ["first@test", "second@test"]]
    assert [retries for job_id, _, _, retries in notes() if job_id == "flaky"] == [0, 1, 0, 1]
    assert [each["attempt"] for each in jobs["flaky"]["attempts"]] == [1, 2, 3, 4]
    groups = command(app, "dead", "groups", "--json").json
    assert [(each["task"], each["error"], each["dead"], each["failed"]) for each in groups] == [
        ("flaky", "TimeoutError", 1, 2),
        ("early", "WorkerLostError", 1, 1),
    ]
