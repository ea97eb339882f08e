"""`shop/celery.py` in both releases. It counts each run of a task."""

import os

import redis

from shim.compat import Celery, signals

URL = os.environ["SHOP_REDIS"]
app = Celery("shop", broker=URL, backend=URL, include=["shop.pricing"])
notes = redis.Redis.from_url(URL, decode_responses=True)


@app.task(name="shop.added")
def added(numbers):
    return sum(numbers)


@signals.task_prerun.connect
def count(sender, args, **_):
    if sender.name == "shop.pricing.total":
        release = os.environ["SHOP_RELEASE"]
        with notes.pipeline() as noting:
            noting.hincrby("runs", args[1]).hincrby("runs by", release)
            noting.rpush(f"ran:{args[1]}", f"{os.environ['SHOP_PROGRAM']}@{release}").execute()
