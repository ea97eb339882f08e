"""Celery tasks with keys and limits, for a standalone or a bridged worker."""

import os

import pydantic
import redis

from shim import current_task
from shim.compat import Celery
from shim.compat.worker.control import control_command

URL = os.environ["KEYED_REDIS"]
app = Celery("keyed", broker=URL, backend=URL)
notes = redis.Redis.from_url(URL, decode_responses=True)


class Event(pydantic.BaseModel):
    account: str


@app.task(name="apply", bind=True, shim_options={"key": "account", "ordered": True})
def apply(self, number, account="usual"):
    notes.rpush(f"applied:{account}", number)
    if number == 2 and self.request.retries < 2:
        raise self.retry(countdown=0.05 * self.request.retries)
    if number == 4:
        raise ValueError
    notes.rpush(f"applied:{account}", f"end of {number}")


@app.task(name="sync", shim_options={"key": lambda event: event.account, "rate": "1/h"})
def sync(event: Event):
    notes.rpush("synced", event["account"])


@app.task(name="scarce", rate_limit=os.environ.get("KEYED_RATE"))
def scarce(number):
    notes.rpush("scarce", f"{number} {os.environ['KEYED_WORKER']}")


@control_command()
def slow_down(state):
    scarce.rate_limit = "1/h"
    state.consumer.reset_rate_limits()
    return {"ok": "slow"}


@app.task(name="index", bind=True, shim_options={"key": "shop", "debounce": 3600})
def index(self, shop, number=0):
    if shop == "flaky" and not self.request.retries:
        raise self.retry(countdown=0)
    notes.rpush("indexed", f"{shop} {number}")
    return number


@app.task(name="pay", bind=True)
def pay(self, amount):
    if not self.request.retries:
        raise self.retry(countdown=0)
    notes.rpush("paid", amount)
    return amount


def linger(task, value, task_id, args, kwargs):
    """A bridged job's result is stored by now, and the job is not yet settled."""
    if args[0] == "a" and hasattr(app, "shim_bridge"):
        notes.blpop("released", 60)


def linger_in_retry(*_):
    """The state RETRY is stored by now, and the run that asked for it is not yet settled."""
    if notes.delete("hold the retry"):
        notes.blpop("retry released", 60)


@app.task(
    name="rebuild", on_success=linger, on_retry=linger_in_retry, bind=True, shim_options={"unique": True}
)
def rebuild(self, shop, full=False):
    notes.rpush("rebuilt", shop)
    if shop == "flaky":
        current_task().save("halfway")
        raise self.retry(countdown=3600)


@app.task(name="hasty", bind=True)
def hasty(self):
    if self.request.retries:
        return notes.rpush("retried", 1)
    try:
        raise self.retry(countdown=0)
    finally:
        notes.rpush("overtaken", int(bool(notes.blpop("retried", 0.2))))
