"""The app that the canvas tests run their workers on. Its Redis is in CANVAS_URL."""

import os
import time
from pathlib import Path

from shim.compat import Celery, signature
from shim.compat.exceptions import Retry
from shim.compat.translate import outbox
from tests.support.waiting import wait_until

app = Celery("canvas", set_as_current=False)
app.conf.update(broker_url=os.environ.get("CANVAS_URL"), result_backend=os.environ.get("CANVAS_URL"))


@app.task(shared=False)
def label(*given, name):
    return [name, *given]


@app.task(shared=False)
def fail(*given, name):
    raise ValueError(name)


@app.task(shared=False, bind=True)
def retried(self, *given, name):
    if not self.request.retries:
        raise self.retry(countdown=0)
    return [name, *given]


@app.task(shared=False, bind=True)
def replaced(self, *given, by):
    return self.replace(signature(by, app=app).clone(given))


@app.task(shared=False, bind=True)
def retried_by_hand(self, resend):
    if self.request.retries:
        return "again"
    if resend:
        self.apply_async((resend,), **{**self.request.as_execution_options(), "retries": 1})
    raise Retry


@app.task(shared=False)
def record(*given, path):
    with open(path, "a") as file:
        print(*given, file=file)
    return given[0]


def _stall_once(path):
    """The first run leaves its process id and never ends."""
    if not Path(path).exists():
        Path(f"{path}.new").write_text(str(os.getpid()))
        os.rename(f"{path}.new", path)
        time.sleep(3600)
    return "again"


@app.task(shared=False)
def stall(path):
    return _stall_once(path)


@app.task(shared=False, acks_late=True, reject_on_worker_lost=True)
def stall_acking_late(path):
    return _stall_once(path)


@app.task(shared=False, acks_late=True, reject_on_worker_lost=True)
def poison():
    os._exit(1)


@app.task(shared=False, bind=True)
def adds_lazily(self, member, patience, send):
    app.conf.result_chord_expires = patience
    with outbox.batch(app):  # So that no pause between the two can use up a short patience.
        added = self.add_to_chord(signature(member, app=app), lazy=True)
        if send:
            added.delay()
    return "adder"


@app.task(shared=False)
def wait_for_file(path):
    wait_until(Path(path).exists)
    return "waited"
