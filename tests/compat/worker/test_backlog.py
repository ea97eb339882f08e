"""Celery's backlog moves in batches and in turn, and its Redis holds up nothing else."""

import pytest
from kombu import Connection

from shim.bridge.ops.drain import open_drain
from shim.compat import Celery
from shim.interop.backlog import turns
from tests.support.processes import Process
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

APP = """
import os
from shim.compat import Celery

app = Celery("old", broker=os.environ["OLD"])
app.conf.broker_transport_options = {"socket_timeout": 600}
app.task(name="note")(lambda tag: print(f"ran {tag}", flush=True))
"""


@pytest.fixture
def old(tmp_path):
    with RedisServer(tmp_path) as server, Proxy(server) as proxy:
        proxy.direct = server.url()
        yield proxy


def leave(url, queue, count=1):
    with Connection(url) as connection:
        for number in range(count):
            headers = {"task": "note", "id": f"{queue}-{number}"}
            connection.Producer().publish([[queue], {}, {}], routing_key=queue, headers=headers)


def test_a_drain_comes_back_to_a_queue_that_was_empty_and_asks_once_for_a_batch(old, monkeypatch):
    monkeypatch.setattr(turns.in_turn, "__defaults__", (0,))
    requests = []
    old.drops = requests.append
    app = Celery(broker=old.url(), backend=old.url(), set_as_current=False)
    leave(old.direct, "bulk", 400)
    batches = open_drain(app, ["bulk", "urgent"], False).batches()
    assert next(batches) == ("bulk", {"moved": 100})
    leave(old.direct, "urgent")
    assert [queue for queue, _ in batches] == ["bulk", "urgent", "bulk", "bulk"]
    assert app.native.queue_size_sync("bulk") == 400
    assert len(requests) < 100


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_a_worker_serves_and_stops_while_the_old_redis_is_silent(old, redis_url, tmp_path, pool):
    (tmp_path / "old.py").write_text(APP)
    app = Celery(broker=redis_url, set_as_current=False)
    arguments = "-m", "shim", "-A", "old", "worker", "-c", "1", "-P", pool
    with Process(*arguments, cwd=tmp_path, env={"OLD": old.url(), "SHIM_URL": redis_url}) as worker:
        leave(old.direct, "later")
        wait_until(lambda: app.control.add_consumer("later", reply=True, timeout=30))
        worker.wait_for("ran later")

        with old.cut_off():
            heard = old.swallowed
            wait_until(lambda: old.swallowed > heard)
            assert app.control.ping(timeout=30)
            worker.popen.terminate()
            assert worker.wait(30) == 0
