"""Celery tasks that write down each of their own runs. It reads WITNESS_URL and WITNESS_FOLDER."""

import json
import os
import time
from pathlib import Path

from shim.compat import Celery

folder = Path(os.environ["WITNESS_FOLDER"])
app = Celery("witness", broker=os.environ["WITNESS_URL"], backend=os.environ["WITNESS_URL"])


def note(task, event):
    with (folder / "notes").open("a") as notes:
        notes.write(json.dumps([task.request.id, task.name, event, task.request.retries]) + "\n")


@app.task(name="quick", bind=True)
def quick(self):
    note(self, "succeeded")


@app.task(name="flaky", bind=True, max_retries=1)
def flaky(self):
    note(self, "failed" if self.request.retries else "retrying")
    raise self.retry(exc=TimeoutError("No answer"), countdown=0)


def hold(self):
    self.update_state(state="HOLDING", meta={"current": 1, "total": 4})
    note(self, "started")
    while not (folder / "go").exists() or self.request.id == "aborted":
        time.sleep(0.05)
    note(self, "succeeded")


late = app.task(name="late", bind=True, acks_late=True)(hold)
early = app.task(name="early", bind=True)(hold)


@app.task(name="total")
def total(values):
    return len(values)
