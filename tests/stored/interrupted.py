"""What a sender, a drain and a migration leave half done. No worker may be running, or it would finish it."""

from contextlib import contextmanager, suppress
from unittest import mock

import shim
from shim.bridge.ops import presence
from shim.compat import group
from shim.core.model.effects import Add
from shim.core.ops import transfer, transitions
from shim.interop.backlog.mover import Mover
from shim.interop.backlog.redis_lists import CeleryLists

# As Celery 5.7 left it in its Redis list, for `c.add(20, 1)`.
FROM_CELERY = """{
"body": "W1syMCwgMV0sIHt9LCB7fV0=", "content-encoding": "utf-8", "content-type": "application/json",
"headers": {"lang": "py", "task": "c.add", "id": "c-drained", "root_id": "c-drained", "retries": 0},
"properties": {"correlation_id": "c-drained", "priority": 0, "body_encoding": "base64", "delivery_tag": "tag",
"delivery_info": {"exchange": "", "routing_key": "celery"}}}"""


class _Death(BaseException):
    pass


@contextmanager
def _dying_once_committed():
    enqueue = transitions.enqueue

    def until_committed(effects, joins=None):
        steps, reply = enqueue(effects), None
        while (request := steps.send(reply)).name != "unstage":
            reply = yield request
        raise _Death

    # A small batch keeps the fixture small.
    with mock.patch.multiple(transitions, BATCH=2, enqueue=until_committed), suppress(_Death):
        yield
        raise AssertionError("Nothing was staged.")


def stage_workflows(app):
    echo, total = app.native.tasks["n.echo"], app.native.tasks["n.total"]
    with _dying_once_committed():
        shim.gather([echo.call(n) for n in range(4)]).then(total.options(job_id="n-staged")).enqueue_sync()
    with _dying_once_committed():
        group([app.tasks["c.add"].s(n, n).set(task_id=f"c-staged{n}") for n in range(4)]).delay()


def migrate(app, client):
    run = app.native.store.run
    app.tasks["c.add"].apply_async((10, 1), task_id="c-leaving")
    run(transfer.export_jobs([b"c-leaving"]))

    client.lpush("celery", FROM_CELERY)
    take = Mover.take

    def take_and_die(*args):
        take(*args)
        raise _Death

    with mock.patch.object(Mover, "take", take_and_die), suppress(_Death):
        CeleryLists(app).take("celery")

    run(presence.renew(presence.Server("celery@host", ["celery"], ["c.total"], "celery")))
    run(transitions.enqueue([Add(presence.CELERY_TOTALS, "c.total\tsucceeded", 9, 60)]))
