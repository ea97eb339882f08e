"""Steady traffic until SIGTERM. Once a call is sent, the runs that it should lead to go into the books."""

import itertools
import signal
import threading
import uuid

from celery import chord
from shop.billing import charge, refund
from shop.books import books
from shop.emails import receipt, welcome
from shop.reports import summarize


def plain(key):
    charge.delay(key, 0.02)
    return [key]


def early(key):
    welcome.delay(f"early-{key}")
    return [f"early-{key}"]


def later(key):
    charge.apply_async((key,), countdown=2)
    return [key]


def retried(key):
    refund.delay(key)
    return [f"{key}/0", f"{key}/1"]


def chained(key):
    (charge.s(f"{key}/0") | receipt.s(f"{key}/1")).delay()
    return [f"{key}/0", f"{key}/1"]


def gathered(key):
    chord([charge.s(f"{key}/0"), receipt.s(None, f"{key}/1")])(summarize.s(f"{key}/2"))
    return [f"{key}/0", f"{key}/1", f"{key}/2"]


stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())
print("sending")
for send in itertools.cycle([plain, early, later, retried, chained, gathered]):
    books().sadd("sent", *send(f"{send.__name__}-{uuid.uuid4()}"))
    if stopping.wait(0.04):
        break
