"""The keeper holds a healthy worker's lease whatever the worker does, and no other's."""

import asyncio
import signal
import sys

import psutil
import pytest

from shim import App
from shim.core.ops import queries
from shim.core.redis.requests import Key, command
from tests.faults.site import ENDLESS_LEASE, Site, side_by_side
from tests.support.processes import keepers_of
from tests.support.waiting import eventually, wait_until

LEASE = 1
"""Nobody else is there to reap a worker that a stall makes late."""


@pytest.fixture
def on_pools(new_redis_url):
    pools = {
        "asyncio": {"kind": "asyncio"},
        "prefork": {"kind": "late"},
        "threads": {"kind": "late", "pool": "threads"},
        "gevent": {"kind": "late", "pool": "gevent"},
        "bridged solo": {"kind": "late", "pool": "solo", "bridged": True},
    }

    def run(scenario, *names, lease=LEASE):
        side_by_side(
            scenario, [Site(url=new_redis_url(), lease=lease, **pools[name]) for name in names or pools]
        )

    return run


def keeper_of(worker):
    return wait_until(lambda: len(found := keepers_of(worker.pid)) == 1 and found)[0]


def wait_out_a_lease(site, worker):
    first = site.lease_end(worker)
    wait_until(lambda: site.lease_end(worker) > first + LEASE, message=worker.output)


def recovered(site):
    """The fate and the losses of the one job, once it is back in its queue."""
    queue = "default" if site.is_native else "celery"
    [delivery] = wait_until(lambda: site.run(queries.ready(queue)))
    return delivery.fate, delivery.losses


def test_a_job_that_holds_the_gil_keeps_its_lease_and_is_stopped_once_it_is_lost(on_pools):
    def scenario(site):
        worker = site.worker(1)
        job = site.send("solve_until", "solver", "solved")
        site.wait_for_starts(1)
        wait_out_a_lease(site, worker)
        site.wait_until_it_may_reap(worker, is_logged=False)
        site.open("solved")
        assert site.result(job) == worker.pid

        site.send("hold", "held")
        site.wait_for_starts(2)
        worker.signal(signal.SIGSTOP)
        wait_until(lambda: not site.core.workers_sync())
        site.reap(worker)
        assert recovered(site) == ("lost", 1)
        worker.signal(signal.SIGCONT)
        wait_until(lambda: site.events("unwound"), message=worker.output)
        site.wait_for_starts(3)
        site.open("gate")
        site.wait_until_settled()
        assert site.starts() == {"solver": 1, "held": 2}
        assert site.letters() == []

    on_pools(scenario)


def test_a_death_is_reported_without_waiting_for_the_lease(on_pools):
    def scenario(site):
        worker = site.worker(1)
        site.send("solve_until", "solver", "never")
        site.wait_for_starts(1)
        keeper, process = keeper_of(worker), psutil.Process(worker.pid)
        wait_until(lambda: len(process.children(True)) > 1 + site.forks)
        children = process.children(True)
        # Nothing collects the worker, so it stays a zombie.
        worker.signal(signal.SIGKILL)
        assert recovered(site) == ("lost", 1)
        assert not any(map(is_alive, children))
        wait_until(lambda: not is_alive(keeper))
        assert site.core.workers_sync() == []
        worker.wait_for("died. Recovered its 1 running jobs")

    on_pools(scenario, "asyncio", "prefork", lease=ENDLESS_LEASE)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_kill_after_sigterm_is_no_loss_even_if_python_never_saw_the_signal(on_pools):
    def scenario(site):
        worker = site.worker(1)
        site.send("solve_until", "solver", "never")
        site.wait_for_starts(1)
        # systemd signals every process of the unit.
        keeper_of(worker).terminate()
        worker.signal(signal.SIGTERM)
        wait_until(lambda: site.run(command("SCARD", Key("stopping"))), message=worker.output)
        if site.forks:
            psutil.Process(worker.pid).children()[0].kill()
        else:
            worker.kill()
            site.reap(worker)
        assert recovered(site) == ("stopped", 0)
        wait_until(lambda: not site.run(command("EXISTS", Key("stopping"))))

    on_pools(scenario, "asyncio", "prefork", "bridged solo", lease=ENDLESS_LEASE)


def test_a_keeper_that_dies_or_hangs_is_replaced_and_no_task_sees_it(on_pools):
    def scenario(site):
        worker = site.worker(1)
        assert site.result(site.send("tidy_up", "tidy")) == worker.pid
        job = site.send("work", "job", 0, "gate")
        for number in (signal.SIGKILL, signal.SIGSTOP):
            wait_out_a_lease(site, worker)
            harmed = keeper_of(worker)
            harmed.send_signal(number)
            wait_until(lambda old=harmed: keeper_of(worker) != old, message=worker.output)
        site.open("gate")
        assert site.result(job) == worker.pid
        last = keeper_of(worker)
        worker.signal(signal.SIGTERM)
        assert worker.wait() == 0
        wait_until(lambda: not is_alive(last))
        assert site.starts() == {"tidy": 1, "job": 1}

    on_pools(scenario, "gevent")


def test_a_redis_that_comes_back_empty_stops_no_job(new_server):
    server = new_server("--requirepass", "hunter2")
    with Site("asyncio", f"redis://:hunter2@127.0.0.1:{server.port}/3", lease=LEASE) as site:
        worker = site.worker(1)
        site.send("work", "job", 0, "gate")
        site.wait_for_starts(1)
        assert "hunter2" not in str(keeper_of(worker).cmdline())
        server.kill()
        server.start()
        wait_until(site.core.workers_sync)
        site.wait_until_it_may_reap(worker)
        site.open("gate")
        wait_until(lambda: site.events("end"))
        assert "hunter2" not in worker.output()


class Tokens:
    password = "first"

    def get_credentials(self):
        return (self.password,)


@pytest.mark.parametrize("has_interpreter", [True, False])
async def test_an_embedded_workers_keeper_gets_new_credentials(
    new_server, monkeypatch, caplog, has_interpreter
):
    if not has_interpreter:
        monkeypatch.setattr(sys, "executable", "/nowhere/python")
    server = new_server("--requirepass", "first")
    app = App(f"{server.url()}?credential_provider={__name__}.Tokens")
    running = asyncio.create_task(app.run(lease=LEASE))
    [worker] = await eventually(app.workers)
    with server.client(password="first", single_connection_client=True) as admin:
        admin.config_set("requirepass", "second")
        monkeypatch.setattr(Tokens, "password", "second")
        admin.client_kill_filter(_type="normal", skipme=True)
        # Only a keeper reaps.
        admin.zadd(f"{app.store.prefix}workers", {"nobody": 0})
        await eventually(lambda: "Worker nobody is gone" in caplog.text)
    assert ("runs on a thread" in caplog.text) is not has_interpreter
    await worker.stop()
    await running
