"""What workers' journals have recorded: recent attempts, and totals for each task."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import msgpack

from shim.core import tables
from shim.core.store import Steps

FEED = "history"
TOTALS = "totals"
"""A table of `name<TAB>field` -> a count, with the fields of `Totals`."""


class Entry(NamedTuple):
    id: str
    name: str
    queue: str
    state: str
    attempt: int
    due: float
    started: float
    took: float
    reason: str


@dataclass
class Totals:
    succeeded: int = 0
    failed: int = 0
    retrying: int = 0
    aborted: int = 0
    wait_ms: int = 0
    """From being due to starting, summed over those attempts."""
    run_ms: int = 0


def read(batch: bytes) -> tuple[str, list[Entry]]:
    """The consumer and entries of one item of the feed."""
    consumer, entries = msgpack.unpackb(batch)
    return consumer, [Entry(*entry) for entry in entries]


def totals() -> Steps[dict[str, Totals]]:
    found: dict[str, Totals] = defaultdict(Totals)
    for key, count in (yield from tables.read(TOTALS)).items():
        name, _, field = key.partition("\t")
        setattr(found[name], field, int(count))
    return dict(found)
