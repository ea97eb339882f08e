"""How a worker and its children begin and end."""

import os
import signal

import psutil
import pytest

from shim.compat.exceptions import TaskRevokedError, WorkerLostError
from tests.compat.worker.conftest import NODE, WAIT, open_shop
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until


@pytest.mark.parametrize("pool", ["prefork", "solo", "threads", "gevent", "asyncio"])
def test_a_warm_shutdown_finishes_the_job_and_takes_no_other(shop, pool):
    worker = shop.worker("-P", pool)
    running, waiting = shop.held(), shop.app.send_task("where")
    worker.signal_group(signal.SIGTERM)
    worker.wait_for("Warm shutdown")
    worker.signal(signal.SIGTERM)
    assert shop.ask("ping") == {"ok": "pong"}
    shop.release(running)
    assert (worker.wait(), running.state, waiting.state) == (0, "SUCCESS", "PENDING")


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_an_idle_worker_stops_quietly(shop, pool):
    worker = shop.worker("-P", pool, "-c", "2")
    shop.call("where")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert "WARNING" not in worker.output()


def test_an_idle_worker_stops_while_redis_is_away(tmp_path):
    with RedisServer(tmp_path) as server, open_shop(server.url(0)) as shop:
        worker = shop.worker()
        server.kill()
        worker.signal(signal.SIGTERM)
        assert worker.wait() == 0


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_after_a_cold_shutdown_each_job_follows_its_own_policy(shop, pool):
    worker = shop.worker("-P", pool, "-c", "2")
    early, late = shop.held(), shop.held(name="hold late")
    worker.signal(signal.SIGQUIT)
    assert worker.wait() == 1
    shop.release(late)
    assert shop.run("worker", "--burst", "-c", "1").wait() == 0
    assert late.get(timeout=WAIT) == "released"
    with pytest.raises(WorkerLostError):
        early.get(timeout=WAIT)


def test_each_ctrl_c_is_colder_than_the_last(shop):
    worker = shop.worker("-P", "solo", SOFT="600")
    shop.held("sleep long")

    def ctrl_c():
        # Python sleeps through a signal that arrives just before the system call.
        wait_until(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_SLEEPING)
        worker.signal(signal.SIGINT)

    for said in ("Warm shutdown", "Soft shutdown"):
        ctrl_c()
        worker.wait_for(said)
    assert len(shop.ask("active")) == 1
    ctrl_c()
    assert worker.wait() == 1


def test_a_signal_on_the_heels_of_a_soft_shutdown_is_a_cold_one(shop):
    worker = shop.worker(SOFT="600", QUIT_AGAIN="1")
    shop.held()
    worker.signal(signal.SIGQUIT)
    assert worker.wait() == 1


def test_a_child_that_has_grown_is_replaced_and_runs_its_exit_hooks(shop):
    shop.worker("--max-memory-per-child", "200000")
    first = shop.call("swell", 1)
    assert shop.call("swell", 220) == first
    second = shop.call("swell", 1)
    assert second != first
    assert shop.notes.exists(f"exit hook:{first}")
    assert shop.ask("pool_restart") == {"ok": "reload started"}
    shop.noted(f"exit hook:{second}")
    assert shop.ask("stats")["total"] == {"swell": 3}
    assert shop.notes.exists("heartbeats")


def test_revokes_by_id_and_by_stamp_hold_for_a_worker_that_starts_later(shop):
    stamped = shop.app.signature("where")
    stamped.stamp(tenant="acme")
    results = [shop.app.send_task("where"), stamped.delay()]
    results[0].revoke()
    shop.app.control.revoke_by_stamped_headers({"tenant": "acme"})
    spared = shop.app.send_task("where")
    assert shop.run("worker", "--burst", "-c", "1").wait() == 0
    assert [type(result.result) for result in (*results, spared)] == [TaskRevokedError] * 2 + [list]


def test_autoscale_wakes_from_no_children(shop):
    shop.worker("--autoscale", "2,0")
    assert shop.ask("stats")["pool"]["processes"] == []
    assert shop.call("where", countdown=0.1)
    assert shop.ask("autoscale", max=3, min=3) == {"ok": "autoscale now max=3 min=3"}
    wait_until(lambda: len(shop.ask("stats")["pool"]["processes"]) == 3)


def test_a_detached_worker_keeps_its_files_and_restarts_on_hangup(shop, tmp_path):
    flags = ("worker", "-D", "-n", NODE, "-c", "1", "-l", "info", "--pidfile=%n.pid", "--logfile=%n%I.log")
    pidfile = tmp_path / "shop.pid"
    assert shop.run(*flags, cwd=tmp_path).wait() == 0

    def daemon():
        return psutil.Process(int(wait_until(lambda: pidfile.exists() and pidfile.read_text())))

    def log(name):
        return (tmp_path / name).read_text()

    try:
        shop.call("where")
        assert shop.ask("stats")["pid"] == daemon().pid
        wait_until(lambda: "succeeded" in log("shop-1.log"))
        assert shop.run(*flags, cwd=tmp_path).wait() == os.EX_CANTCREAT
        daemon().send_signal(signal.SIGHUP)
        wait_until(lambda: log("shop.log").count("ready.") == 2)
    finally:
        daemon().terminate()
    wait_until(lambda: not pidfile.exists())


def test_a_detached_worker_that_cannot_start_says_why_in_its_log(shop, tmp_path):
    assert shop.run("worker", "-D", "-I", "no_such_tasks", "--logfile=w.log", cwd=tmp_path).wait() == 0
    wait_until(lambda: "no_such_tasks" in (tmp_path / "w.log").read_text())


def test_an_embedded_beat_fires_and_ends_with_the_worker(shop, tmp_path):
    worker = shop.worker("-B", "-I", "tests.support.spawn_by_default", cwd=tmp_path)
    worker.wait_for("succeeded", 2)
    children = psutil.Process(worker.pid).children()
    worker.signal(signal.SIGTERM)
    assert (worker.wait(), len(children)) == (0, 3)  # A slot, beat, and the intake of the backlog.
    assert not any(child.is_running() for child in children)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another group")
def test_a_worker_takes_the_group_that_it_is_given(shop):
    worker = shop.run("worker", "--uid", "root", "--gid", "65534", "-c", "1", "-l", "info")
    process = psutil.Process(worker.wait_for("ready.").pid)
    assert process.gids().effective == 65534


def test_remap_sigterm_makes_term_a_cold_shutdown(shop):
    worker = shop.worker(REMAP_SIGTERM="SIGQUIT")
    never_released = shop.held()
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert "Cold shutdown" in worker.output()
    assert not shop.notes.exists(f"ended:{never_released.id}")
