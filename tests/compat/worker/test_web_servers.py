"""A web server may import the app and use it, and only then fork, or patch for gevent."""

import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.compat.worker.conftest import WAIT, open_shop
from tests.support.processes import Process
from tests.support.servers import free_port, tls_url

PRELUDE = """
import os, sys
from tests.compat.worker.shop import app, notes, where

def call(*_):
    return where.delay().get(timeout=60)

call()
"""
PATCH_LATE = """
from gevent import joinall, monkey, spawn
monkey.patch_all(**eval(sys.argv[1]))
notes.connection_pool.reset()
notes.client_pause(100)
joinall([spawn(call) for _ in range(50)], raise_error=True)
"""
# uWSGI forks from C, so that Python's hooks do not run.
FORK_FROM_C = """
import ctypes
children = []
for _ in range(3):
    children.append(ctypes.PyDLL(None).fork())
    if not children[-1]:
        os._exit(not all(map(call, range(20))))
assert [os.waitpid(pid, 0)[1] for pid in children] == [0] * 3
"""
TLS = """
import sys, shim
store = shim.App(sys.argv[1]).store

def use():
    assert store.server_info()
    with store.listener.watch("channel") as receive:
        assert receive(30)

use()
from gevent import monkey
monkey.patch_all()
use()
"""
WSGI = """
def wsgi(environ, respond):
    respond("200 OK", [])
    return [b"%d" % call()[0]]
"""


@pytest.fixture(scope="module")
def shop(new_redis_url):
    with open_shop(new_redis_url()) as shop:
        shop.process = shop.worker("-P", "solo")
        yield shop


@pytest.mark.parametrize(
    ("source", "argument"),
    [(PATCH_LATE, "{}"), (PATCH_LATE, "{'thread': False}"), (FORK_FROM_C, "")],
    ids=["gevent", "gevent without threads", "fork from C"],
)
def test_calls_and_waits_work_after_the_process_has_changed(shop, source, argument):
    with Process("-c", PRELUDE + source, argument, env={"SHOP_REDIS": shop.url}) as process:
        assert process.wait(WAIT) == 0, process.output()


def test_tls_works_after_gevent_has_patched_a_process_that_had_used_it(tmp_path):
    with tls_url(tmp_path) as url, Process("-c", TLS, url) as process:
        assert process.wait(WAIT) == 0, process.output()


def test_a_preloaded_gunicorn_on_gevent_serves_many_calls_at_once(shop, tmp_path):
    (tmp_path / "web.py").write_text(PRELUDE + WSGI)
    address, opener = f"127.0.0.1:{free_port()}", urllib.request.build_opener(urllib.request.ProxyHandler({}))
    flags = ("-m", "gunicorn", "--preload", "-k", "gevent", "-b", address, "web:wsgi")
    with (
        Process(*flags, cwd=tmp_path, env={"SHOP_REDIS": shop.url}) as server,
        ThreadPoolExecutor(50) as threads,
    ):
        server.wait_for("Booting worker")
        shop.notes.client_pause(300)
        pages = threads.map(lambda _: opener.open(f"http://{address}", timeout=WAIT).read(), range(50))
        assert set(map(int, pages)) == {shop.process.pid}
