"""A worker's lease and roster entry, and the recovery of jobs whose worker is gone."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from shim.core.durations import milliseconds
from shim.core.model.delivery import Fate
from shim.core.ops.transitions import format_queues
from shim.core.redis.requests import Script, Steps


class Stop(NamedTuple):
    """A running job that was revoked, and the signal that it is to get."""

    consumer: str
    key: bytes
    signal: int


class Standing(NamedTuple):
    """Times are in seconds, by Redis's clock."""

    now: float
    lease_left: float | None
    """None if the worker is not registered."""
    fenced_at: float
    """When another worker last recovered this one's jobs, or 0."""
    stored_format: bytes
    consumers: set[str]
    stops: list[Stop]


def register_worker(
    worker: str, lease: float, queues: Iterable[str], description: Mapping[str, object]
) -> Steps[None]:
    """Publish what the worker is, and the queues that all its consumers then follow."""
    args = (worker, milliseconds(lease), format_queues(queues), json.dumps(description))
    yield Script("register_worker", args)


def standing(worker: str) -> Steps[Standing]:
    now, lease_left, fenced_at, stored_format, consumers, stops = yield Script("standing", (worker,))
    return Standing(
        now / 1000,
        None if lease_left is None else lease_left / 1000,
        fenced_at / 1000,
        stored_format,
        {consumer.decode(errors="replace") for consumer in consumers},
        [Stop(consumer.decode(), key, int(signal)) for consumer, key, signal in stops],
    )


def renewal(worker: str, lease: float, longest_gap: float) -> Script:
    """The start of a keeper's call. A gap between renewals that is longer counts as an outage."""
    return Script("renew", (worker, milliseconds(lease), milliseconds(longest_gap)))


def death_report(worker: str) -> Script:
    """The start of a keeper's last call, to which it adds the fate."""
    return Script("recover", (worker, ""))


def recover(worker: str, consumer: str | None, fate: Fate, detail: str = "") -> Steps[int]:
    """Fence one consumer, or with None the whole worker, and put back its jobs. Gives how many."""
    recovered: int = yield Script("recover", (worker, consumer or "", f"{fate}:{detail}"))
    return recovered
