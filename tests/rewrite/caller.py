"""Calls `total` in every way, and waits for each result, until SIGTERM. `count` numbers each call."""

import os
import signal
import threading

from shop.celery import added, app, notes
from shop.pricing import total

from shim.compat import chord

PATIENCE = 120
stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())


def send_round():
    """Gives, for each way, how to wait for its result and what that should be."""
    last = notes.incrby("sent", 10)
    n = range(last - 9, last + 1)
    return {
        "delay": (total.delay(3, n[0]).get, 3 * n[0]),
        "countdown": (total.apply_async([3, n[1]], countdown=0.2).get, 3 * n[1]),
        "send_task": (app.send_task("shop.pricing.total", [3, n[2]]).get, 3 * n[2]),
        "chain": ((total.s(3, n[3]) | total.s(n[4])).delay().get, 3 * n[3] * n[4]),
        "chord": (chord([total.s(3, n[5]), total.s(3, n[6])], added.s()).delay().get, 3 * (n[5] + n[6])),
        "enqueue": (total.enqueue_sync(3, n[7]).result_sync, 3 * n[7]),
        "then": (total.call(3, n[8]).then(total, n[9]).enqueue_sync().result_sync, 3 * n[8] * n[9]),
    }


while not stopping.is_set():
    rounds = [send_round() for _ in range(int(os.environ["SHOP_ROUNDS"]))]
    print("sent")
    for ways in rounds:
        for way, (wait, expected) in ways.items():
            try:
                got = wait(timeout=PATIENCE)
            except Exception as error:
                got = error
            if got != expected:
                notes.rpush("wrong", f"{way} gave {got!r}, not {expected}")
            notes.hincrby("answers to", os.environ["SHOP_RELEASE"])
