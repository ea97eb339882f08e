"""What a worker that moves the clock itself needs to know."""

import math

from shim.core.redis.requests import Command, Key, Steps


def stored_keys() -> Steps[set[bytes]]:
    """The key of every delivery, wherever it waits. It is for a test's few jobs."""
    return set((yield Command(("HKEYS", Key("jobs")))))


def next_due(tasks_with_rates: set[str]) -> Steps[float]:
    """When the next scheduled job or timer is due.

    A task's own timer comes round every few seconds, which matters only under a rate for the whole task.
    """
    scheduled = yield Command(("ZRANGE", Key("scheduled"), 0, 0, "WITHSCORES"))
    timers = yield Command(("ZRANGE", Key("timers"), 0, -1, "WITHSCORES"))
    times = [float(due) for due in scheduled[1:]]
    for timer, due in zip(timers[::2], timers[1::2], strict=True):
        verb, _, subject = timer.decode().partition("\t")
        if verb != "task" or subject in tasks_with_rates:
            times.append(float(due))
    return min(times, default=math.inf) / 1000
