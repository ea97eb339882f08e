"""On `-P asyncio`, `async def` tasks share one event loop, standalone and bridged."""

import contextlib
import signal
from types import SimpleNamespace

import pytest
import redis

from shim.compat import Celery
from shim.compat.exceptions import TaskRevokedError, TimeLimitExceeded, WorkerLostError
from tests.support.processes import Process
from tests.support.waiting import wait_until

WAIT = 60


@pytest.fixture(scope="module", params=["standalone", "bridged"])
def site(request, new_redis_url, tmp_path_factory):
    url = new_redis_url()
    env = {"ASYNC_REDIS": url, "SHIM_BRIDGE": "1" * (request.param == "bridged"), "C_FORCE_ROOT": "1"}
    argv = ("-m", "shim", "-A", "tests.interop.async_app", "worker", "-P", "asyncio", "-l", "info")
    with contextlib.ExitStack() as stack:
        worker = stack.enter_context(Process(*argv, env=env, cwd=tmp_path_factory.mktemp("site")))
        app = Celery(broker=url, backend=url, set_as_current=False)
        notes = stack.enter_context(redis.Redis.from_url(url, decode_responses=True))
        worker.wait_for(" ready.")
        yield SimpleNamespace(app=app, notes=notes, send=lambda name, *a, **o: app.send_task(name, a, **o))
        worker.signal(signal.SIGTERM)
        assert (worker.wait(), notes.get("lifespans ended")) == (0, "1")


def test_twenty_tasks_run_side_by_side_each_with_its_own_request_and_signals(site):
    for result in [site.send("meet", "twenty", 20) for _ in range(20)]:
        assert result.get(WAIT) == [result.id] * 5
        said = wait_until(lambda id=result.id: site.notes.get(f"postrun:{id}"))
        assert said == f"{result.id} {result.result}"


def test_native_tasks_share_the_loop_and_one_lifespan_while_a_sync_task_blocks(site):
    blocked = site.send("block", "gate")
    wait_until(lambda: site.notes.exists("began:gate"))

    @site.app.native.task(name="meet natively")
    async def meet_natively(room: str, parties: int) -> bool: ...

    jobs = [meet_natively.enqueue_sync("both", 3) for _ in range(2)]
    assert site.send("meet", "both", 3).get(WAIT)
    assert [job.result_sync(WAIT) for job in jobs] == [True, True]
    site.notes.rpush("gate", 1)
    assert blocked.get(WAIT).startswith("shim-slot")


def test_retry_and_autoretry_surround_the_whole_body(site):
    assert site.send("again").get(WAIT) == 2


def test_a_failure_or_an_exit_ends_only_its_own_job(site):
    waiting = site.send("meet", "after", 2)
    with pytest.raises(ValueError, match="no"):
        site.send("fail", "error").get(WAIT)
    with pytest.raises(WorkerLostError):
        site.send("fail", "exit").get(WAIT)
    assert site.send("meet", "after", 2).get(WAIT) and waiting.get(WAIT)


@pytest.mark.parametrize("how", ["awaiting", "blocking"])
def test_limits_and_terminate_reach_one_task_and_spare_its_neighbour(site, how):
    neighbour = site.send("meet", how, 2)
    assert site.send("hold", how, soft_time_limit=0.3).get(WAIT) == "soft"
    timed = site.send("hold", how, time_limit=0.3)
    with pytest.raises(TimeLimitExceeded):
        timed.get(WAIT)
    revoked = site.send("hold", how)
    wait_until(lambda: site.notes.exists(f"began:{revoked.id}"))
    revoked.revoke(terminate=True)
    with pytest.raises(TaskRevokedError):
        revoked.get(WAIT)
    wait_until(lambda: site.notes.exists(f"unwound:{timed.id}", f"unwound:{revoked.id}") == 2)
    assert site.send("meet", how, 2).get(WAIT) and neighbour.get(WAIT)


def test_each_job_has_a_django_connection_of_its_own_which_is_closed_after_it(site):
    assert len({result.get(WAIT) for result in [site.send("query", "db", 3) for _ in range(3)]}) == 3
    assert site.send("open connections").get(WAIT) == 0
