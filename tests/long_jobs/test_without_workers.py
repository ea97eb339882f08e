"""Saving where no worker of shim's runs the call."""

import pytest

from shim import App, PayloadError, TaskContext, current_task
from tests.long_jobs.fleet import Fleet
from tests.support.processes import ROOT, Process

EAGER = """
from shim import current_task
from tests.long_jobs.app import MODE, app, flaky
if MODE == "bridged":
    from shim.bridge import attach
    attach(app)

@app.task
def outer():
    current_task().save("outer")
    return flaky.apply((2,)).get(disable_sync_subtasks=False), current_task().saved, current_task().stopping

@app.native.task(retries=1)
def native():
    before = current_task().saved
    current_task().save(1)
    return 1 / (before or 0)

app.conf.task_always_eager = True
assert native.delay().get() == 1
print(outer.apply().get(), current_task())
"""


@pytest.mark.parametrize("mode", ["standalone", "bridged"])
def test_an_eager_call_has_its_own_state_and_keeps_it_through_retries(mode, new_redis_url, spawn):
    with Fleet(mode, new_redis_url(), new_redis_url()) as fleet:
        spawn("-c", EAGER, env=fleet.env).wait_for("(2, 'outer', False) None")


def test_a_call_on_celerys_own_worker_saves_to_no_effect(new_redis_url):
    url, notes = new_redis_url(), new_redis_url()
    start = (
        "from tests.long_jobs.app import *; from shim.bridge import attach; attach(app); steps.delay(2, 0); "
    )
    start += "app.worker_main('worker -P solo -l info --without-mingle --without-gossip'.split())"
    env = {"LONG_MODE": "bridged", "LONG_QUEUE": url, "LONG_NOTES": notes, "C_FORCE_ROOT": "1"}
    env["SHIM_BRIDGE"] = "1"
    with Process("-c", start, cwd=ROOT, env=env) as worker:
        worker.wait_for("succeeded in")


def test_a_native_job_keeps_its_state_through_retries_on_the_test_queue(shim_queue):
    app = App("memory://")

    @app.task(retries=2)
    async def count() -> int:
        job = current_task()
        await job.asave((job.saved or 0) + 1)
        job.checkpoint()
        if job.saved < 3:
            raise ValueError("on purpose")
        return job.saved

    queue = shim_queue(app)
    job = count.enqueue_sync()
    queue.run_sync()
    assert job.result_sync(timeout=1) == 3


def test_a_state_without_a_portable_form_is_refused():
    with pytest.raises(PayloadError, match="export cannot save this state: a object has no portable form"):
        TaskContext("id", "export").save(object())
