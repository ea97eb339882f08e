"""A worker includes this module to SIGKILL itself and its children at an exact moment."""

import importlib
import itertools
import multiprocessing
import os
import signal

moment, _, count = os.environ["DIE"].partition(":")
seen = itertools.count(1)
may_die = multiprocessing.get_context("fork").RLock()


def maybe_die(*_, **__):
    if next(seen) >= int(count):
        with may_die:
            os.killpg(0, signal.SIGKILL)


def never_during(owner, name):
    original = getattr(owner, name)

    def method(*args, **kwargs):
        with may_die:
            return original(*args, **kwargs)

    setattr(owner, name, method)


def after(owner, name, times=lambda *args: 1):
    original = getattr(owner, name)

    def method(*args, **kwargs):
        result = original(*args, **kwargs)
        for _ in range(times(*args)):
            maybe_die()
        return result

    setattr(owner, name, method)


if os.environ.get("SPARE_CHORDS"):
    # Celery 5.7 loses a chord by itself if its last member dies here, and another of its workers repeats it.
    from celery.backends.redis import RedisBackend

    never_during(RedisBackend, "on_chord_part_return")

if moment == "forwarded":  # The core has the message, and the broker has had no acknowledgement.
    from shim.interop.backlog.mover import Mover

    after(Mover, "move_all", times=lambda mover, batch: len(batch))
elif moment == "returned":  # The broker has the job, and the core has not forgotten it.
    from kombu import Producer

    after(Producer, "publish")
else:
    library = "celery" if os.environ.get("SHOP_SIDE") == "celery" else "shim.compat"
    signals = importlib.import_module(f"{library}.signals")
    getattr(signals, moment).connect(maybe_die)
