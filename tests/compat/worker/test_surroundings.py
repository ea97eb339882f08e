"""A worker whose streams and children are not all its own."""

import os
import signal

from shim.core.model.effects import MAX_PAYLOAD
from tests.compat.worker.conftest import WAIT

if os.environ.get("SHOP_REDIS"):
    from shim.compat import signals
    from tests.compat.worker.shop import app

    @app.task(name="prompt")
    def prompt():
        try:
            return input()
        except EOFError:
            return os.getpid()

    @app.task(name="make")
    def make(size):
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
    worker = shop.worker("-I", "tests.compat.worker.test_surroundings", "--max-tasks-per-child", "1")
    assert shop.call("prompt") != shop.call("prompt")
    running = shop.held()
    worker.signal(signal.SIGTERM)
    shop.release(running)
    assert (worker.wait(), running.get(timeout=WAIT)) == (0, "released")


def test_a_result_may_be_larger_than_a_payload(shop):
    shop.worker("-I", "tests.compat.worker.test_surroundings")
    assert len(shop.call("make", MAX_PAYLOAD + 1)) == MAX_PAYLOAD + 1
