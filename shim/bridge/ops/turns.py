"""A queue that has one slot on each side runs one call at a time, as it did on Celery alone.

A Celery worker with one slot posts a notice while it is the only one on a queue. If shim's side has one slot
there too, the notice lists the queue, and the two workers take turns.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from shim.core.interface.queue import Steps, queries, tables

POST_EVERY = 1.0
FRESH_FOR = 3 * POST_EVERY
"""Past this, the Celery worker may have lost Redis, and be running calls without a turn."""
POLL_EVERY = 0.01
CELERY = "celery"
"""The holder's name on Celery's side. On shim's it is the worker's id."""

# Both are keyed by the Celery worker's name. A holder's field has a twin, `name<TAB>next`, for who waits.
_NOTICES, _TURNS = "one-slot-workers", "turns"
_PLACE_KEPT_FOR = 0.5


class Notice(NamedTuple):
    at: float
    queues: Sequence[str]
    """No other Celery worker serves these."""
    seen: Sequence[str]
    """The ids of shim's workers on those queues."""
    shared: Sequence[str]
    """The queues on which the two sides take turns."""


def post(worker: str, notice: Notice) -> Steps[None]:
    yield from tables.write(_NOTICES, {worker: json.dumps(notice)})


def withdraw(worker: str) -> Steps[None]:
    yield from tables.delete(_NOTICES, worker)
    yield from tables.delete(_TURNS, worker, f"{worker}\tnext")


def notices() -> Steps[dict[str, Notice]]:
    return {worker: Notice(*json.loads(text)) for worker, text in (yield from tables.read(_NOTICES)).items()}


def holder(worker: str) -> Steps[str | None]:
    return (yield from tables.get(_TURNS, worker))


def seize(worker: str, taker: str) -> Steps[None]:
    """Hold the turn if it is free, even if the other side is next."""
    yield from tables.setdefault(_TURNS, worker, taker)


def take(worker: str, taker: str) -> Steps[bool]:
    """A taker that fails is next for as long as it keeps asking, so a busy side cannot starve the other."""
    place, now = f"{worker}\tnext", (yield from queries.now())
    held_by, waiting = yield from tables.get_many(_TURNS, [worker, place])
    waiter, asked_at = json.loads(waiting) if waiting else (taker, now)
    if held_by != taker and waiter != taker and now - asked_at < _PLACE_KEPT_FOR:
        return False
    if (yield from tables.setdefault(_TURNS, worker, taker)) != taker:
        yield from tables.write(_TURNS, {place: json.dumps([taker, now])})
        return False
    if waiting and waiter == taker:
        yield from tables.delete(_TURNS, place)
    return True


def release(worker: str, taker: str) -> Steps[None]:
    if (yield from holder(worker)) == taker:
        yield from tables.delete(_TURNS, worker)
