"""What a parity test imports. The same module runs on three sides, which side.py describes."""

import atexit
import contextlib
import json
import os
import sys
import tempfile

import redis
from celery import Celery

from tests.support.clusters import cluster, on_cluster
from tests.support.waiting import wait_until

SHIM = os.environ["PARITY_SIDE"] == "shim"
BRIDGED = os.environ["PARITY_SIDE"] == "bridged"
ON_CORE = SHIM or BRIDGED
SERVER = os.environ["PARITY_REDIS"]
WAIT = float(os.environ.get("PARITY_WAIT", 60))  # Seconds. It only bounds a failure.

# The start of a worker's default name. docs/differences.md has the row.
NODE_PREFIX = "shim@" if BRIDGED else "celery@"

# Python's arguments for the side's own command. The bridged side is under `shim exec` already.
COMMAND = ["-m", "shim" if ON_CORE else "celery"]
if SHIM:
    COMMAND = ["-m", "shim", "exec", "--", sys.executable, *COMMAND]

_scratch = redis.Redis.from_url(f"{SERVER}/0")
_clusters = contextlib.ExitStack()
atexit.register(_clusters.close)


def differs(*, celery, shim):
    """The expected value where shim's classes differ on purpose. The bridged side has Celery's classes.

    Each use has a row in docs/differences.md.
    """
    return shim if SHIM else celery


def core_differs(*, celery, shim):
    """As `differs`, where the cause is shim's queue or its worker, which the bridged side has too."""
    return shim if ON_CORE else celery


def url_for(name):
    """A database of its own for each name, the same in the test's process and in its workers."""
    if SHIM and on_cluster():
        return _cluster_for(name)
    is_new = _scratch.hsetnx("databases", name, _scratch.hlen("databases") + 1)
    url = f"{SERVER}/{int(_scratch.hget('databases', name))}"
    if BRIDGED and is_new:
        App(url).store.run(routes.put("*", 100))
    return url


def _cluster_for(name):
    """A Cluster has a single database, so each name gets a whole one."""
    if not _scratch.hexists("clusters", name):
        folder = _clusters.enter_context(tempfile.TemporaryDirectory())
        _scratch.hset("clusters", name, _clusters.enter_context(cluster(folder))[0].url())
    return _scratch.hget("clusters", name).decode()


def make_app(name, **settings):
    """An app apart from the shared one. Declare its tasks with `shared=False`."""
    made = Celery(name, broker=url_for(name), backend=url_for(name), set_as_current=False)
    made.conf.update(settings)
    return made


def wait_for_control(app, *nodes):
    """Celery logs "ready." before it subscribes to control commands, and misses those sent in between."""
    wait_until(lambda: app.control.ping(list(nodes) or None, timeout=2, limit=1), WAIT, "no answer to a ping")


def note(key, value):
    """Leave a trace from any process, and return how many the key now has."""
    return _scratch.rpush(f"notes:{key}", json.dumps(value, default=repr))


def notes(key, count=0):
    """The traces under `key`, once there are at least `count`."""
    wait_until(lambda: _scratch.llen(f"notes:{key}") >= count, WAIT, lambda: f"only noted {notes(key)}")
    return [json.loads(item) for item in _scratch.lrange(f"notes:{key}", 0, -1)]


if BRIDGED:
    from shim import App
    from shim.bridge.ops import routes

    # A route holds only once a worker has served the name and the queue, and tests also send before that.
    routes.Routes.goes_to_shim = lambda self, headers, queue: True

if not SHIM:
    from celery.backends.redis import ResultConsumer

    def subscribe_in_time(self, task_id, subscribe=ResultConsumer.consume_from):
        """Celery reads a result without waiting for its subscription, and misses one stored in between.

        Once Redis has answered a later request, it has also read the subscription.
        """
        subscribe(self, task_id)
        self.backend.client.ping()

    ResultConsumer.consume_from = subscribe_in_time

app = make_app("parity")
app.set_current()
app.set_default()
