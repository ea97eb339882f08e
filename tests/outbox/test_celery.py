"""Celery's calls through the outbox. The mode is a process's, so `celery_shop` has the scenes."""

import pytest
import sqlalchemy as sa

from shim import App
from shim.contrib.sqlalchemy import Outbox
from tests.support.servers import RedisServer, free_port

SHOP = "tests.outbox.celery_shop"


@pytest.fixture
def env(new_database, tmp_path):
    database = new_database("postgresql")
    Outbox(App("memory://"), sa.create_engine(database)).create_table()
    with RedisServer(tmp_path) as server:
        yield {
            "SHOP_URL": server.url(),
            "SHOP_REDIS_PID": str(server.process.pid),
            "SHOP_TABLE": database,
            "SHOP_TRAP": str(tmp_path / "trap"),
            "SHOP_DEAD_BROKER": f"redis://127.0.0.1:{free_port()}/0",
            "C_FORCE_ROOT": "1",
        }


@pytest.mark.parametrize(("mode", "pool"), [("standalone", "gevent"), ("bridged", "prefork")])
def test_every_kind_of_call_goes_through(env, spawn, mode, pool):
    env["SHIM_BRIDGE"] = "1" if mode == "bridged" else ""
    spawn("-m", "shim", "-A", SHOP, "worker", "-P", pool, "-c", 2, "-l", "info", env=env).wait_for("ready")
    scenes = ["during_an_outage", "straight_after_the_commit", "times_count_from_the_commit"]
    scenes += ["a_repeat_follows_the_first_job", "a_pickle_is_left_to_the_worker", "eagerly"]
    if mode == "standalone":
        scenes[-1:-1] = ["an_address_that_leads_nowhere_is_set_aside", "every_bound_queue_gets_a_copy"]
    assert spawn("-m", SHOP, *scenes, env=env).wait(150) == 0


def test_a_call_that_is_routed_to_celery_runs_once_there(env, spawn):
    env["SHIM_BRIDGE"] = "1"
    producer = spawn("-m", SHOP, "on_celerys_broker", env=env).wait_for("sent\n")
    spawn("-m", "celery", "-A", SHOP, "worker", "-P", "solo", "--without-mingle", env=env)
    assert producer.wait() == 0
