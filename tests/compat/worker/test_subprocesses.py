"""What a task has started does not outlive the child that ran it, or the job that was stopped."""

import contextlib
import signal
import sys

import psutil
import pytest

from shim.compat.exceptions import TaskRevokedError, TimeLimitExceeded, WorkerLostError
from tests.compat.worker.conftest import WAIT, open_shop
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows a child's descendants.")

TASKS = ("-I", "tests.compat.worker.spawning")


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def wait_for_their_end(shop, result):
    pids = [int(pid) for pid in shop.notes.lrange(f"spawned:{result.id}", 0, -1)]
    assert len(pids) == 2
    wait_until(lambda: not any(map(is_alive, pids)))


@pytest.fixture(scope="module")
def prefork(new_redis_url):
    with open_shop(new_redis_url()) as shop:
        shop.worker(*TASKS, "-c", "2", "--max-tasks-per-child", "1")
        yield shop


@pytest.mark.parametrize(
    ("then", "options", "ending"),
    [
        ("hang", {"time_limit": 0.1}, TimeLimitExceeded),
        ("hang", {}, TaskRevokedError),
        ("crash", {}, WorkerLostError),
        ("return", {}, type(None)),
    ],
)
def test_they_end_with_their_child(prefork, then, options, ending):
    result = prefork.held(then, "spawn", **options)
    if ending is TaskRevokedError:
        result.revoke(terminate=True, signal="SIGKILL")
    assert type(result.get(timeout=WAIT, propagate=False)) is ending
    wait_for_their_end(prefork, result)


def test_a_neighbours_processes_and_a_new_session_are_left(prefork):
    neighbour = prefork.held("hang", "spawn")
    daemon = prefork.call("start", True)
    try:
        plain = prefork.call("start", False)
        wait_until(lambda: not is_alive(plain))
        assert all(
            is_alive(int(pid)) for pid in [daemon, *prefork.notes.lrange(f"spawned:{neighbour.id}", 0, -1)]
        )
    finally:
        psutil.Process(daemon).kill()
        neighbour.revoke(terminate=True)


def test_a_body_that_swallows_its_hard_limit_still_fails(prefork):
    with pytest.raises(TimeLimitExceeded):
        prefork.call("swallow", time_limit=0.1)


@pytest.mark.parametrize("number", [signal.SIGQUIT, signal.SIGKILL])
def test_they_end_with_the_worker(shop, number):
    worker = shop.worker(*TASKS)
    result = shop.held("hang", "spawn")
    worker.signal(number)
    wait_for_their_end(shop, result)


def test_a_signal_to_the_workers_group_reaches_them(shop):
    worker = shop.worker(*TASKS)
    started, running = shop.call("start", False), shop.held()
    worker.signal_group(signal.SIGINT)
    wait_until(lambda: not is_alive(started))
    shop.release(running)
    assert running.get(timeout=WAIT) == "released"


@pytest.mark.parametrize("pool", ["threads", "solo"])
def test_without_a_child_a_hard_limit_ends_those_of_its_own_job(shop, pool):
    shop.worker(*TASKS, "-P", pool)
    earlier = shop.call("start", False)
    # The loop is the slot's own, and a new one takes its place.
    assert [shop.call(name) for name in ("keep the loop", "close loops", "keep the loop")] == [
        "ran",
        None,
        "ran",
    ]
    result = shop.app.send_task("wait for", time_limit=0.1)
    with pytest.raises(TimeLimitExceeded):
        result.get(timeout=WAIT)
    wait_for_their_end(shop, result)
    shop.noted(f"finally:{result.id}")
    assert is_alive(earlier)
