"""`shim_queue` under fake clocks, moving time, and on compat apps."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import freezegun
import pytest
import time_machine

from shim import App, ConfigError, JobFailed, current_task
from shim.compat import Celery, chord
from shim.testing import MemoryQueue
from tests.support.servers import free_port
from tests.support.waiting import wait_until

START = datetime(2020, 1, 1, tzinfo=UTC)
CLOCKS = {
    "real": contextlib.nullcontext,
    "freezegun": lambda: freezegun.freeze_time(START),
    "time-machine": lambda: time_machine.travel(START, tick=False),
}


@pytest.fixture(params=CLOCKS)
def clock(request):
    with CLOCKS[request.param]():
        yield


def compat_app():
    nowhere = f"redis://127.0.0.1:{free_port()}"
    return Celery(broker=nowhere, backend=nowhere, set_as_current=False)


def test_advancing_runs_each_job_at_its_time(clock, shim_queue):
    app, ran, began = App("memory://"), [], time.time()

    async def note(what):
        await asyncio.sleep(0.001)
        ran.append((what, (time.time() - began + 300) // 3600))
        if what == "retried" and current_task().attempt == 1:
            raise ValueError

    plain = app.task(name="plain", retries=1, backoff=3600)(note)
    limited = app.task(name="limited", rate="1/h")(note)
    queue = shim_queue(app)
    plain.options(delay=timedelta(hours=2)).enqueue_sync("delayed")
    plain.enqueue_sync("retried")
    limited.enqueue_sync("limited")
    expired = limited.options(expires=60).enqueue_sync("expired")
    queue.advance_sync(1800)
    assert sorted(ran) == [("limited", 0), ("retried", 0)]
    queue.advance_sync(timedelta(hours=3))
    assert ran[2:] == [("retried", 1), ("delayed", 2)]
    with pytest.raises(JobFailed, match="Expired"):
        expired.result_sync(0)
    assert 3.5 * 3600 <= time.time() - began < 3.6 * 3600


def test_cron_and_beat_fire_at_each_tick(shim_queue):
    app, ran = compat_app(), []
    app.native.cron("0 3 * * *", name="nightly")(lambda: ran.append(f"{datetime.now(UTC):%d %H:%M}"))
    app.task(name="beaten", shared=False)(lambda word: ran.append(word))
    app.conf.beat_schedule = {"entry": {"task": "beaten", "schedule": timedelta(hours=30), "args": ["beat"]}}
    with freezegun.freeze_time(START):
        shim_queue(app).advance_sync(timedelta(days=3))
    assert ran == ["01 03:00", "02 03:00", "beat", "03 03:00", "beat"]


def test_a_frozen_clock_that_ticks_is_advanced():
    with freezegun.freeze_time(START, tick=True), MemoryQueue(App("memory://")) as queue:
        wait_until(lambda: time.time() > START.timestamp() + 0.01)
        began = time.time()
        queue.advance_sync(600)
        assert time.time() - began >= 600


def test_the_clock_is_put_back():
    began = time.time()
    with MemoryQueue(App("memory://")) as queue:
        queue.advance_sync(timedelta(days=400))
        assert time.time() - began >= 400 * 86400
    assert time.time() - began < 86400


async def test_scheduled_jobs_of_an_ordered_task_run_in_their_order(clock, shim_queue):
    app, ran = App("memory://"), []
    ordered = app.task(name="ordered", key="account", ordered=True)(lambda account, n: ran.append(n))
    queue = shim_queue(app)
    for number, delay in enumerate([600, 0, 60]):
        await ordered.options(delay=delay).enqueue("a", number)
    await app.send("nobody has it")
    await queue.run()
    assert ran == []
    await queue.run(scheduled=True)
    assert ran == [0, 1, 2]


@dataclass
class Price:
    cents: int


def test_a_compat_app_needs_no_server(clock, shim_queue):
    app = compat_app()
    add = app.task(name="add", shared=False, time_limit=5, rate_limit="1/h")(lambda x, y: x + y)
    total = app.task(name="total", shared=False)(lambda numbers: sum(numbers))

    @app.task(bind=True, shared=False)
    def flaky(self):
        if not self.request.retries:
            raise self.retry(countdown=600)
        return "done"

    @app.native.task
    def price(cents: int) -> Price:
        return Price(cents)

    queue = shim_queue(app)
    results = [add.delay(1, y=2), chord([add.s(1, 1), add.s(2, 2)], total.s()).delay(), flaky.delay()]
    results += [price.delay(5)]
    later = total.apply_async([[4]], countdown=3600)
    sent = queue.enqueued[0]
    assert (sent.name, sent.queue, sent.args, sent.kwargs) == ("add", "celery", (1,), {"y": 2})
    queue.run_sync()
    assert [each.get(5) for each in results] == [3, 6, "done", Price(5)]
    assert results[-1].result == price.apply([5]).get() == price.AsyncResult(results[-1].id).get(5)

    retried = flaky.delay()
    queue.advance_sync(300)
    assert (retried.state, later.state) == ("RETRY", "PENDING")
    queue.advance_sync(3600)
    assert (retried.get(5), later.get(5)) == ("done", 4)


def test_what_is_no_app_is_refused(shim_queue):
    with pytest.raises(ConfigError, match="shim_queue takes"):
        shim_queue("app")


def test_advancing_time_ends_a_debounce(shim_queue):
    app, ran = App("memory://"), []
    reindex = app.task(name="reindex", key="shop", debounce=5)(lambda shop, number: ran.append(number))
    queue = shim_queue(app)
    for number in (1, 2):
        reindex.enqueue_sync("acme", number)
        queue.advance_sync(3)
    assert ran == []
    queue.advance_sync(3)
    assert ran == [2]
