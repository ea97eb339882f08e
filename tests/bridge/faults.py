"""A worker includes this module to SIGKILL itself and its children at an exact moment."""

import itertools
import os
import signal

moment, _, count = os.environ["DIE"].partition(":")
seen = itertools.count(1)


def maybe_die(*_, **__):
    if next(seen) >= int(count):
        os.killpg(0, signal.SIGKILL)


def after(owner, name, times=lambda *args: 1):
    original = getattr(owner, name)

    def method(*args, **kwargs):
        result = original(*args, **kwargs)
        for _ in range(times(*args)):
            maybe_die()
        return result

    setattr(owner, name, method)


if moment == "forwarded":  # The core has the message, and the broker has had no acknowledgement.
    from shim.interop.backlog.mover import Mover

    after(Mover, "move_all", times=lambda mover, batch: len(batch))
elif moment == "returned":  # The broker has the job, and the core has not forgotten it.
    from kombu import Producer

    after(Producer, "publish")
else:
    from shim.compat import signals

    getattr(signals, moment).connect(maybe_die)
