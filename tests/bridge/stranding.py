"""Calls that wait in Celery's broker with no worker to take them. Each broker's test module runs these."""

import celery
import pytest

from shim.bridge.ops import presence, routes
from shim.bridge.ops.backlogs import Backlogs
from shim.bridge.worker import strays
from shim.compat import Celery
from shim.core.ops import tables
from tests.support.waiting import wait_until


class TestStranding:
    @pytest.fixture
    def shop(self, new_redis_url, new_broker_url, monkeypatch, key):
        for pause in ("_LOOK_EVERY", "_LOOK_ELSEWHERE_EVERY", "_SENDERS_RECOVER_IN"):
            monkeypatch.setattr(strays, pause, 0.0)
        monkeypatch.setenv("SHIM_ALLOW_DATA_LOSS", "1")
        redis_url = new_redis_url()
        broker_url = new_broker_url() or redis_url
        app = Celery(broker=broker_url, set_as_current=False)
        app.conf.shim_url = redis_url
        app.native.store.run(routes.offer({"moved": "swapped", "stays": "unswapped"}, [key]))
        with celery.Celery(broker=broker_url, set_as_current=False) as sender:
            sender.conf.task_default_queue = key
            yield app, sender.send_task, strays.Strays(app, "worker")

    def test_a_worker_takes_what_is_routed_to_shim_once_no_celery_worker_does(self, shop, key):
        app, send, taker = shop
        run = app.native.store.run

        def taken():
            taker.step([key])
            return sum(size.ready for size in app.native.queue_sizes_sync().values())

        worker = presence.Server("celery@a", [key], [], "celery")
        run(presence.renew(worker))
        send("stays"), send("moved"), send("moved")
        taker.step([key])
        run(tables.delete("routes", *run(routes.read()).fields))  # Redis has come back empty.
        assert taken() == 0
        run(presence.renew(worker, leaving=True))
        wait_until(lambda: taken() >= 2)
        assert [job.delivery.name for job in presence.jobs(app.native.store)] == ["moved", "moved"]

    def test_with_no_routes_and_no_sign_of_celery_it_takes_every_task_that_it_has(
        self, shop, monkeypatch, key
    ):
        app, send, taker = shop
        send("stays"), send("someone.elses")
        taker.step([key])
        assert not app.native.queue_sizes_sync()
        monkeypatch.setattr(strays, "_ABANDONED_AFTER", 0.0)
        wait_until(lambda: taker.step([key]) and app.native.queue_sizes_sync())
        assert [job.delivery.name for job in presence.jobs(app.native.store)] == ["stays"]

    def test_a_message_that_is_not_for_shim_is_not_read_again_and_again(self, shop, key, monkeypatch):
        app, send, taker = shop
        app.native.store.run(routes.put("*", 100))
        searches, search = [], Backlogs.search
        monkeypatch.setattr(Backlogs, "search", lambda *args: searches.append(1) or search(*args))
        send("someone.elses")
        wait_until(lambda: taker.step([key]) and searches)
        app.native.store.run(routes.offer({"moved": "swapped"}, [key]))  # A worker has restarted.
        taker.step([key])
        assert searches == [1]
