"""Tasks for the tests of single behaviours. The tests route each one to the side that they need."""

import os
import signal
import time

from celery import shared_task, signals
from celery.exceptions import Reject, SoftTimeLimitExceeded
from shop.books import books, note


@shared_task
def fail(*_):
    raise ValueError("no stock")


@shared_task(bind=True)
def hand_to(self, name, key):
    note(f"{key}/before")
    return self.replace(self.app.signature(name, (key,)))


@shared_task(bind=True)
def invite(self, name, key):
    self.add_to_chord(self.app.signature(name, (key,)))
    return note(key)


@shared_task
def nap(key, seconds):
    note(key)
    try:
        time.sleep(seconds)
    except SoftTimeLimitExceeded:
        return "woken"


@shared_task
def die(key):
    note(key)
    os.kill(os.getpid(), signal.SIGKILL)


@shared_task(acks_late=True, reject_on_worker_lost=True)
def die_once(key):
    if books().rpush(f"ran:{key}", "try") == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


@shared_task(acks_late=True)
def reject_once(key):
    if books().rpush(f"ran:{key}", "try") == 1:
        raise Reject(requeue=True)
    return "accepted"


@shared_task(bind=True)
def describe(self, value):
    request = self.request
    return [
        note(request.id),
        value,
        request.headers,
        request.delivery_info["priority"],
        request.delivery_info["routing_key"],
    ]


@signals.before_task_publish.connect(sender="shop.errands.describe")
def add_tenant(headers, **_):
    headers["tenant"] = "acme"


def _listener(name):
    def listen(sender, task_id=None, request=None, **_):
        if "errands" in getattr(request, "name", getattr(sender, "name", "")):
            books().rpush(f"signals:{task_id or (request or sender.request).id}", name)

    return listen


for name in ("received", "prerun", "success", "failure", "postrun", "revoked"):
    getattr(signals, f"task_{name}").connect(_listener(name), weak=False)
