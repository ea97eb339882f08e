"""Typed calls that the routes leave with Celery. The parity suite has those that go to shim."""

import pytest

from shim.bridge.ops import routes
from tests.bridge.deployment import ready
from tests.support.waiting import wait_until

TYPED = """
import time

from shop.celery import app

@app.task
def add(x, y):
    return x + y

@app.task(bind=True)
def linger(self, percent=None):
    if percent:
        self.update_state(state="PROGRESS", meta={"percent": percent})
    time.sleep(600)

@app.native.task(name="double", priority="high")
async def double(x: int) -> int:
    return 2 * x
"""
PRELUDE = """
import asyncio
from shim import JobFailed, gather
from typed import add, double, linger

async def run(call):
    job = await call.enqueue()
    try:
        return [await job.result(60), await job.status()]
    except JobFailed as error:
        return [error.type, await job.status()]
None
"""


@pytest.fixture
def typed_site(new_site):
    def start(**settings):
        site = new_site(**settings)
        site.swap("celery")
        site.core().store.run(routes.put("*", 0))
        (site.code / "typed.py").write_text(TYPED)
        worker, ask = site.start_worker("celery", "-I", "typed"), site.console()
        ask(PRELUDE)
        ready(worker)
        return site, ask

    return start


def test_a_job_on_celerys_side(typed_site):
    site, ask = typed_site()
    assert ask("asyncio.run(run(add.options(priority='low').call(1, 2)))") == [3, "succeeded"]
    assert ask("asyncio.run(run(add.call(1, None).then(add, 1)))") == ["TypeError", "failed"]
    # No shim worker has served its name, so Celery's worker runs the native task.
    mixed = "gather([add.call(1, 2).then(double), double.call(1)]).then(add, [0])"
    assert ask(f"asyncio.run(run({mixed}))") == [[6, 2, 0], "succeeded"]
    assert ask("double.delay(2).get(60)") == 4

    assert ask("job = linger.enqueue_sync(40)\nnext(job.progress_sync()).percent") == 40
    assert ask("job.status_sync(), job.abort_sync(), job.status_sync()") == ["running", True, "aborted"]
    assert ask("app.native.job(job.id).status_sync(), job.abort_sync()") == ["aborted", False]
    assert ask("add.options(queue='unread').enqueue_sync(1, 2).status_sync()") == "queued"
    assert ask("add.options(delay=600).enqueue_sync(1, 2).status_sync()") == "scheduled"
    ask("job = linger.enqueue_sync()\nNone")
    wait_until(lambda: ask("job.status_sync()") == "running")
    assert not site.core().metrics_sync()


def test_a_result_that_comes_by_rpc(typed_site):
    _, ask = typed_site(result_backend="rpc://")
    several = (
        "async def several():\n    return await asyncio.gather(*(run(add.call(i, 1)) for i in range(8)))\n"
    )
    assert ask(f"{several}asyncio.run(several())") == [[i + 1, "succeeded"] for i in range(8)]
