"""`idle()` and `stop()`, on real worker processes."""

import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shim import App, BrokerError, ConfigError, IdleUnavailable, WorkerGone
from shim.core.worker.aio.idle import IdleClock
from tests.support.keepers import keepers_client
from tests.support.servers import tls_url
from tests.support.waiting import wait_until


@pytest.fixture(params=["tcp", "tls", "mutual tls"])
def url(request, tmp_path, redis_url):
    if request.param == "tcp":
        yield redis_url
        return
    with tls_url(tmp_path, mutual="mutual" in request.param) as url:
        yield url


async def test_a_worker_is_idle_then_busy_then_retired(new_site, url, pool):
    site = new_site(url)
    process = site.worker(pool, "-c2")
    (worker,) = await site.app.workers()
    readings = [await worker.idle(60) for _ in range(5)]
    assert readings[0] > 0 and readings == sorted(set(readings))

    quick, stuck = await site.tasks.hold.enqueue("go"), await site.tasks.hold_async.enqueue("never")
    wait_until(lambda: len(site.notes("started")) == 2)
    assert await worker.idle(60) == 0
    site.open("go")
    await quick.result(60)
    assert await worker.idle(60) == 0

    await worker.stop(grace=0.2)
    assert (await site.app.workers(), await stuck.status(), process.wait()) == ([], "queued", 0)
    with pytest.raises(WorkerGone):
        await worker.idle()


@pytest.mark.parametrize("url", ["mutual tls"], indirect=True)
def test_a_keeper_connects_over_tls(url):
    with keepers_client(App(url)) as count:
        assert count() == 1


@pytest.mark.parametrize("url", ["tls"], indirect=True)
def test_an_untrusted_certificate_is_refused(url):
    with pytest.raises(BrokerError, match="CERTIFICATE_VERIFY_FAILED"):
        App(url.partition("?")[0]).send_sync("task")


def test_idle_counts_from_the_last_job_and_stop_lets_a_job_finish(site, pool):
    process = site.worker(pool, "-c1")
    (worker,) = site.app.workers_sync()
    wait_until(lambda: worker.idle_sync(60) > 0.2)
    before = time.monotonic()
    site.tasks.add.enqueue_sync(1, 1).result_sync(60)
    assert wait_until(lambda: worker.idle_sync(60)) <= time.monotonic() - before

    job = site.tasks.plod.options(timeout=600).enqueue_sync(0.5)
    wait_until(lambda: job.status_sync() != "queued")
    worker.stop_sync(grace=60)
    assert (job.result_sync(0), process.wait()) == ("finished", 0)


def test_a_worker_without_the_capability_is_not_taken_for_dead(site):
    site.worker("--no-control")
    (worker,) = site.app.workers_sync()
    with pytest.raises(IdleUnavailable) as caught:
        worker.idle_sync()
    assert not isinstance(caught.value, BrokerError)
    assert site.tasks.add.enqueue_sync(1, 1).result_sync(60) == 2
    for timeout in (0, -1):
        with pytest.raises(ConfigError, match="more than 0"):
            worker.idle_sync(timeout)


@settings(deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(st.tuples(st.integers(0, 1000), st.sampled_from(["start", "finish", "poll"]))))
def test_the_idle_clock_gives_the_time_since_the_last_job_in_flight(events):
    now = last_busy = in_flight = 0
    clock = IdleClock(lambda: now)
    for elapsed, event in events:
        now += elapsed
        last_busy = now if in_flight else last_busy
        in_flight = max(in_flight + {"start": 1, "finish": -1, "poll": 0}[event], 0)
        clock.note(busy=in_flight > 0)
        assert clock.seconds() == clock.seconds() == (0 if in_flight else now - last_busy)
