"""Importing grequests patches `os` but not `select`, so gevent's hub hardly runs in a prefork supervisor."""

import signal

APP = """
from gevent import monkey
monkey.patch_all(thread=False, select=False)
from tests.compat.worker.shop import app
"""


def test_the_worker_replaces_a_child_and_stops(shop, spawn, tmp_path):
    (tmp_path / "patched.py").write_text(APP)
    argv = "-m shim -A patched worker -c 1 --max-tasks-per-child 1".split()  # noqa: SIM905
    worker = spawn(*argv, cwd=tmp_path, env={"SHOP_REDIS": shop.url})
    assert shop.call("where") != shop.call("where")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
