"""The slots of the threads, gevent and asyncio pools share one consumer, and still end one by one."""

import signal

import pytest

from shim.compat import group
from shim.compat.exceptions import TaskRevokedError, TimeLimitExceeded
from shim.core.model.delivery import Fate
from shim.core.ops import leases
from tests.compat.worker.conftest import WAIT, open_shop
from tests.support.waiting import wait_until


@pytest.fixture(scope="module", params=["threads", "gevent", "asyncio"])
def pool(request, new_redis_url):
    with open_shop(new_redis_url()) as shop:
        shop.worker("-P", request.param, "-c", "60", CLIENT_NAME="pool")
        yield shop


def test_a_job_that_is_killed_takes_no_neighbour_with_it(pool):
    spared, revoked = pool.held(), pool.held("doze")
    revoked.revoke(terminate=True)
    with pytest.raises(TaskRevokedError):
        revoked.get(timeout=WAIT)
    with pytest.raises(TimeLimitExceeded):
        pool.call("hold", "doze", time_limit=0.1)
    pool.release(spared)
    assert spared.get(timeout=WAIT) == "released"
    assert pool.notes.llen(f"began:{spared.id}") == 1


def test_a_fenced_pool_stops_the_bodies_that_it_lost(pool):
    late, store = pool.held(name="hold late"), pool.app.native.store
    [worker] = pool.notes.zrange(f"{store.prefix}workers", 0, -1)
    # This is what another worker leaves when it reaps one.
    seconds, microseconds = pool.notes.time()
    pool.notes.set(f"{store.prefix}fenced:{worker.decode()}", seconds * 1000 + microseconds // 1000)
    store.run(leases.recover(worker.decode(), None, Fate.LOST))
    pool.notes.publish(f"{store.channels}control", "")  # The worker then checks in at once.
    wait_until(lambda: pool.notes.llen(f"began:{late.id}") == 2 and pool.notes.exists(f"unwound:{late.id}"))
    pool.release(late)
    assert late.get(timeout=WAIT) == "released"
    assert pool.notes.llen(f"ended:{late.id}") == 1


def test_sixty_busy_slots_hold_no_more_connections_than_an_idle_celery_worker(pool):
    results = [pool.app.send_task("use redis") for _ in range(60)]
    wait_until(lambda: all(result.state == "PROGRESS" for result in results))
    with open_shop(pool.url) as other:
        other.worker("-P", "solo", "-Q", "other", "-n", "other@here")
        assert all(result.get(timeout=WAIT) for result in results)
    results = [pool.app.send_task("use redis natively") for _ in range(60)]
    assert [result.get(timeout=WAIT) for result in results] == [None] * 60
    assert 4 < sum(each["name"] == "pool" for each in pool.notes.client_list()) <= 9


def test_a_greenlet_that_keeps_the_hub_holds_back_no_outcome(shop, tmp_path):
    shop.worker("-P", "gevent", "-c", "4")
    shop.call("where")  # The first job to store a result asks Redis what kind it is, and so yields.
    assert shop.call("end before a hog", str(tmp_path / "go")) == "ended"
    (tmp_path / "go").touch()
    assert shop.call("where")


def test_jobs_that_were_claimed_behind_such_a_greenlet_go_to_another_worker(shop, tmp_path):
    green = shop.worker("-P", "gevent", "-c", "4", NO_RECEIVER="1")
    for meeting in [shop.app.send_task("meet", ("room", 4)) for _ in range(4)]:
        meeting.get(timeout=WAIT)
    spin, where = shop.app.signature("spin", (str(tmp_path / "go"),)), shop.app.signature("where")
    spinning, *behind = group(spin, where, where).delay().results
    wait_until(lambda: (tmp_path / "go.spinning").exists())
    solo = shop.worker("-P", "solo", "-n", "other@here")
    assert [result.get(timeout=WAIT)[0] for result in behind] == [solo.pid] * 2
    (tmp_path / "go").touch()
    spinning.get(timeout=WAIT)
    green.signal(signal.SIGTERM)
    assert green.wait() == 0


@pytest.mark.parametrize("name", ["threads", "gevent", "asyncio"])
def test_a_burst_worker_drains_the_queue_and_ends(shop, name):
    results = [shop.app.send_task("where") for _ in range(30)]
    assert shop.run("worker", "--burst", "-P", name, "-c", "8").wait() == 0
    assert {result.state for result in results} == {"SUCCESS"}
