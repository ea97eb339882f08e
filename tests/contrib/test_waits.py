"""Why a job waits, and the busiest keys."""

import html

import pytest

from shim import App
from shim.core.model.rule import Rate, Rule
from shim.core.ops import lines
from tests.contrib.web import operator
from tests.core.test_lanes import Worker

HOSTILE = "<script>\x1b[2J\t%41"


def join(app, queues=("default",)):
    """A worker whose claims the test makes."""
    worker = Worker(app, queues=queues)
    worker.upkeep.info |= {"pool": "asyncio", "concurrency": 1, "started": 0}
    worker.upkeep.register()
    worker.claim(0)
    return worker


def declare(url, **options):
    app = App(url)
    return app, app.task(name="sync", key="tenant", **options)(lambda tenant: None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"concurrency": 1}, "the concurrency of the key 'a': 1"),
        ({"concurrency": 5, "rate": "1/h"}, "the rate of the key 'a': 1 in 60 min"),
        ({"total_concurrency": 1}, "the task's total_concurrency: 1"),
        ({"total_rate": "1/h"}, "the task's total_rate: 1 in 60 min"),
        ({"ordered": True}, "job {}, which is first in the order of the key 'a'"),
    ],
)
def test_lists_counts_and_a_jobs_page_agree(redis_url, command, options, cause):
    app, sync = declare(redis_url, **options)
    worker = join(app)
    first, second = (sync.enqueue_sync("a").id for _ in range(2))
    cause = cause.format(first)

    def listed(state):
        found = {job["id"]: job["waits_for"] for job in command(app, "jobs", "--json", "--state", state).json}
        for job_id, waits_for in found.items():
            job = command(app, "jobs", job_id, "--json").json
            assert (job["state"], job["waits_for"], job["key"]) == (state, waits_for, "a")
        assert len(found) == getattr(app.queue_sizes_sync()["default"], state.replace("queued", "ready"))
        return found

    assert (listed("queued"), listed("throttled")) == ({first: "a free worker"}, {second: cause})
    assert len(worker.claim(5)) == 1
    assert (listed("queued"), listed("throttled")) == ({}, {second: cause})
    assert cause in command(app, "jobs").out and cause in command(app, "jobs", second).out


def test_what_needs_an_operator_is_named_first(redis_url, command):
    app, sync = declare(redis_url)
    job = sync.enqueue_sync("a")

    def cause():
        return command(app, "jobs", job.id, "--json").json["waits_for"]

    assert cause() == "a worker that serves default"
    join(App(redis_url), ["def*"])
    assert cause() == "a worker that has this task"
    worker = join(app)
    assert cause() == "a free worker"
    app.store.run(lines.publish(worker.upkeep.id, 60, {"sync": Rule(worker_rate=Rate(1, 60), is_keyed=True)}))
    job = sync.enqueue_sync("a")
    assert cause() == "each worker's rate_limit: 1 in 60 s"
    app.pause_sync("default")
    assert cause() == "its queue, default, to be resumed"


def test_the_busiest_keys_are_shown_as_text(redis_url, command):
    app, sync = declare(redis_url, concurrency=1)
    join(app)
    jobs = app.enqueue_many_sync(sync.call(key) for key in [HOSTILE] * 3 + ["b"] * 2 + [*map(str, range(30))])
    busiest = command(app, "status", "--json", "-t", "0.01").json["busiest_keys"]
    assert [(each["key"], each["waiting"]) for each in busiest[:2]] == [(HOSTILE, 3), ("b", 2)]
    assert len(busiest) == 10 and busiest[1]["waits_for"] == "the concurrency of the key 'b': 1"
    for argv in (["status", "-t", "0.01"], ["jobs"], ["jobs", jobs[2].id]):
        shown = command(app, *argv).out
        assert r"<script>\x1b[2J\t%41" in shown and "\x1b" not in shown
    client = operator(app)
    for path in ("/", "/jobs?state=throttled", f"/job?id={jobs[2].id}"):
        page = client.get(path).text
        assert "<script>" not in page and "the concurrency of the key '<script>" in html.unescape(page)
