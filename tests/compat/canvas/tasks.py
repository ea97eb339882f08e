"""The app that the canvas tests run their workers on. Its Redis is in CANVAS_URL."""

import json
import os
import time
from functools import partial
from pathlib import Path

from shim.compat import Celery, Task, signature
from shim.compat.canvas._runtime.join import JoinRunner
from shim.compat.exceptions import Ignore, Retry
from shim.interop import gateway
from tests.support.waiting import wait_until

app = Celery("canvas", set_as_current=False)
app.conf.update(broker_url=os.environ.get("CANVAS_URL"), result_backend=os.environ.get("CANVAS_URL"))
app.conf.accept_content = os.environ.get("CANVAS_ACCEPT", "json").split()

if needed := os.environ.get("CANVAS_JOINS_NEED"):
    real_join = JoinRunner.run

    async def join_or_die(self, attempt):
        """A join becomes a dead letter until that file exists."""
        Path(needed).stat()
        return await real_join(self, attempt)

    JoinRunner.run = join_or_die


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
    with gateway.batch(app):  # So that no pause between the two can use up a short patience.
        added = self.add_to_chord(signature(member, app=app), lazy=True)
        if send:
            added.delay()
    return "adder"


@app.task(shared=False)
def wait_for_file(path):
    wait_until(Path(path).exists)
    return "waited"


@app.task(shared=False)
def count(number):
    return (max(number) if isinstance(number, list) else number) + 1


@app.task(shared=False, bind=True)
def looks_ahead(self, number):
    return [step["options"]["task_id"] for step in json.loads(json.dumps(self.request.chain))]


@app.task(shared=False, bind=True, throws=KeyError)
def ends_chain(self, number, how):
    if how == "cut":
        self.request.chain = None
        return number
    raise Ignore if how == "ignore" else KeyError(how)


@app.task(shared=False)
def fails_until(number, path):
    if not Path(path).exists():
        raise ValueError("too soon")
    return number


@app.task(shared=False, bind=True)
def counts_on_retry(self, number):
    if not self.request.retries:
        raise self.retry(countdown=0)
    return number + 1


@app.task(shared=False, bind=True)
def stamps_seen(self, number):
    return [number, self.request.stamps]


class SentLater(Task):
    """Its sends are put off, as until a transaction commits."""

    due = []  # noqa: RUF012

    def apply_async(self, *args, **options):
        self.due.append(partial(super().apply_async, *args, **options))


@app.task(shared=False, base=SentLater)
def counts_later(number):
    return number + 1


@app.task(shared=False)
def sends_what_is_due():
    while SentLater.due:
        SentLater.due.pop()()
