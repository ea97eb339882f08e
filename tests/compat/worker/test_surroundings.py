"""A worker whose streams, children, files and exchanges are not all its own."""

import os
import re
import signal
import sys

import pytest
from kombu import Exchange, Queue

from shim.compat import chord
from shim.core.model.effects import MAX_PAYLOAD
from tests.compat.worker.conftest import WAIT, open_shop
from tests.support.servers import RedisServer

if os.environ.get("SHOP_REDIS"):
    from shim.compat import signals
    from shim.compat.exceptions import WorkerShutdown
    from tests.compat.worker.shop import app

    app.conf.task_queues = [Queue("celery"), Queue("orders", Exchange("events", "topic"), "order.*")]
    loaded = []

    @signals.task_prerun.connect
    def watch_files(**_):
        signals.task_prerun.disconnect(watch_files)

        def watch(event, args):
            if event in ("import", "open") and re.search(r"^(shim|kombu)\.|\.lua$", str(args[0])):
                loaded.append(str(args[0]))

        sys.addaudithook(watch)

    app.task(name="loaded")(lambda *_: loaded)

    @app.task(name="leave")
    def leave():
        raise WorkerShutdown(3)

    @app.task(name="prompt")
    def prompt():
        try:
            return input()
        except EOFError:
            return os.getpid()

    @app.task(name="make")
    def make(size):
        make.update_state(state="PROGRESS")
        return "x" * size

    @signals.worker_init.connect
    def keep_stdin_open(**_):
        os.dup2(os.pipe()[0], 0)

    @signals.worker_ready.connect
    def lose_children_and_stdout(**_):
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        read_end, write_end = os.pipe()
        os.close(read_end)
        os.dup2(write_end, 1)


def test_it_outlasts_an_open_stdin_a_broken_stdout_and_children_that_it_cannot_reap(shop):
    worker = shop.worker("-I", __name__, "--max-tasks-per-child", "1")
    assert shop.call("prompt") != shop.call("prompt")
    running = shop.held()
    worker.signal(signal.SIGTERM)
    shop.release(running)
    assert (worker.wait(), running.get(timeout=WAIT)) == (0, "released")


def test_a_task_on_the_solo_pool_can_raise_a_request_to_stop(shop):
    worker = shop.worker("-I", __name__, "-P", "solo")
    shop.app.send_task("leave")
    assert worker.wait() == 3


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server, open_shop(server.url()) as shop:
        shop.worker("-I", __name__)
        yield shop


def test_a_result_may_be_larger_than_a_payload(served):
    assert len(served.call("make", MAX_PAYLOAD + 1)) == MAX_PAYLOAD + 1


def test_a_child_reads_no_file_of_shim_that_a_deploy_could_have_replaced(served):
    member, body = served.app.signature("make", (1,), compression="gzip"), served.app.signature("loaded")
    assert chord([member], body, app=served.app).delay().get(timeout=WAIT) == []


def test_a_sender_reaches_a_queue_that_only_the_worker_binds(served):
    assert served.call("make", 1, exchange="events", routing_key="order.paid") == "x"
    with pytest.raises(ValueError, match="No queue is bound"):
        served.call("make", 1, exchange="events", routing_key="user.made")
