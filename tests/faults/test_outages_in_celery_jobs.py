"""A Celery job's sends and results outlast an outage, in both modes."""

import time

import pytest

from shim.compat import Celery
from tests.bridge.deployment import BRIDGED, STANDALONE, Site
from tests.support.processes import Process
from tests.support.servers import RedisServer

TASKS = """
from shim.compat import shared_task
from shim.core.worker.os import fork
from shop.books import books, note

fork.share_outage_log = lambda: None  # Each child then says when it has met the outage.

def pause(key):
    note(key)
    while not books().exists("go"):
        books().blpop(["nothing"], 0.05)
    note("resumed")

@shared_task
def plain(key):
    note(key)
    return key

@shared_task(bind=True)
def retrying(self):
    if not self.request.retries:
        pause("paused")
        raise self.retry(countdown=0)
    return plain("retried")

@shared_task
def sending():
    pause("paused")
    plain.delay("sent")

@shared_task
def ending():
    pause("paused")
    return "ended"

@shared_task(bind=True)
def reporting(self):
    pause("paused")
    self.update_state(state="PROGRESS")
    return "reported"
"""
TIMED = """
import os, time
from shim.compat import Celery, signals

app = Celery(broker=os.environ["URL"], backend=os.environ["URL"])
signals.task_postrun.connect(lambda **_: None, weak=False)

@app.task(name="timed", bind=True, time_limit=1.5)
def timed(self, retries):
    from shim.core.api.context import CURRENT

    with CURRENT.get().host.limits_paused():  # The test may take any time to stop Redis.
        print("paused")
        while not os.path.exists("go"):
            time.sleep(0.01)
    if self.request.retries < retries:
        raise self.retry(countdown=0)
    return retries
"""
# Celery's own tries would only make the test longer.
NO_RETRIES = {"result_backend_transport_options": {"retry_policy": {"max_retries": 0}}}
DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


def prepare(site):
    site.swap_all()
    site.swap("emails")
    (site.code / "slow.py").write_text(TASKS)


@pytest.mark.parametrize(
    ("mode", "pool"), [(STANDALONE, "prefork"), (BRIDGED, "prefork"), (BRIDGED, "gevent")]
)
def test_a_retry_a_send_and_a_next_step_each_go_out_once(mode, pool, tmp_path, new_redis_url):
    with (
        RedisServer(tmp_path / "core", *DURABLE) as core,
        Site(tmp_path / "site", new_redis_url, result_backend=core.url(), **NO_RETRIES) as site,
    ):
        prepare(site)
        site.env["SHIM_URL"] = core.url()
        worker = site.worker("shim", "-I", "slow", "-c", "3", "-P", pool, mode=mode)
        site.python(
            "import shop\nfrom slow import *\n"
            "retrying.apply_async(task_id='a'), sending.apply_async(task_id='b')\n"
            "(ending.si().set(task_id='c') | plain.si('next')).delay()",
            mode=mode,
        )
        site.sides("paused", 3)
        core.kill()
        site.books.set("go", 1)
        site.sides("resumed", 3)
        # All three wait to send, and a process speaks of an outage only once.
        worker.wait_for("Trying again", count=3 if pool == "prefork" else 1)
        core.start()
        ask = site.console(mode)
        assert ask("[app.AsyncResult(each).get(60) for each in 'abc']") == ["retried", None, "ended"]
        assert [len(site.sides(key)) for key in ("retried", "sent", "next")] == [1, 1, 1]


@pytest.mark.parametrize("mode", [STANDALONE, BRIDGED])
def test_a_retry_and_an_ending_wait_beyond_the_time_limit(mode, tmp_path):
    (tmp_path / "timed.py").write_text(TIMED)
    with RedisServer(tmp_path / "redis", *DURABLE) as server:
        env = {"URL": server.url(), **({"SHIM_BRIDGE": "1"} if mode == BRIDGED else {})}
        with Process("-m", "shim", "-A", "timed", "worker", "-c", "2", cwd=tmp_path, env=env) as worker:
            app = Celery(broker=server.url(), backend=server.url(), set_as_current=False)
            results = [app.send_task("timed", [retries]) for retries in (0, 1)]
            worker.wait_for("paused", count=2)
            server.kill()
            (tmp_path / "go").touch()
            time.sleep(2)  # The time limit passes meanwhile.
            server.start()
            assert [result.get(60) for result in results] == [0, 1]


def test_a_bridged_job_that_updates_its_state_goes_on(tmp_path, new_redis_url):
    with (
        RedisServer(tmp_path / "results", *DURABLE) as results,
        Site(tmp_path / "site", new_redis_url, result_backend=results.url(), **NO_RETRIES) as site,
    ):
        prepare(site)
        worker = site.worker("shim", "-I", "slow", "-c", "1", mode=BRIDGED)
        site.python("import shop\nfrom slow import *\nreporting.apply_async(task_id='a')", mode=BRIDGED)
        site.sides("paused")
        results.kill()
        site.books.set("go", 1)
        worker.wait_for("The result backend is away")
        results.start()
        assert site.console(BRIDGED)("app.AsyncResult('a').get(60)") == "reported"


@pytest.mark.parametrize("mode", [STANDALONE, BRIDGED])
def test_a_result_waits_for_its_database_beyond_the_time_limit(mode, tmp_path, new_redis_url):
    folder, away = tmp_path / "database", tmp_path / "away"
    folder.mkdir()
    # An open connection would follow the file to its new place, so each use makes a new one.
    settings = {
        "result_backend": f"db+sqlite:///{folder}/results",
        "database_engine_options": {"pool_recycle": 0},
    }
    with Site(tmp_path / "site", new_redis_url, **settings) as site:
        prepare(site)
        worker, ask = site.worker("shim", "-I", "slow", "-c", "1", mode=mode), site.console(mode)
        assert ask("from slow import *\nplain.delay('warm').get(60)") == "warm"
        ask("ending.apply_async(task_id='a', time_limit=5).id")
        site.sides("paused")
        folder.rename(away)
        site.books.set("go", 1)
        worker.wait_for("The result backend is away" if mode == BRIDGED else "could not be stored")
        time.sleep(5)  # The time limit passes meanwhile.
        away.rename(folder)
        assert ask("app.AsyncResult('a').get(60)") == "ended"
