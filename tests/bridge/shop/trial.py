"""Tasks for rollouts. As a program, it sends the named ones at a steady pace until it is killed.

It waits for shim's workers to keep up, so that a slow machine makes no backlog. Only `other.slow` makes one.
"""

import itertools
import os
import sys
import time

from shop.books import note
from shop.celery import app

from tests.support.waiting import wait_until

ON_SHIM = os.environ.get("SHOP_SIDE") == "shim"
app.conf.task_ignore_result = True


@app.task(name="trial.healthy")
def healthy(number):
    pass


@app.task(name="trial.flaky")
def flaky(number):
    if number % 20 == 0:
        raise ValueError("one in twenty, on either side")


@app.task(name="trial.broken")
def broken(number):
    if ON_SHIM:
        raise ValueError("only on shim")
    if number < 0 and not broken.request.retries:  # A replay has all of its retries again.
        note("replayed")


@app.task(name="other.slow")
def slow(number):
    time.sleep(2 * ON_SHIM)


@app.task(name="other.rare")
def rare(number):
    pass


if __name__ == "__main__":
    rate, *names = sys.argv[1:]
    print("sending")
    for number in itertools.count():
        for name in names:
            app.tasks[name].delay(number)
        time.sleep(1 / float(rate))
        if number % 5 == 0 and slow.name not in names:
            wait_until(lambda: not any(size.ready for size in app.native.queue_sizes_sync().values()))
