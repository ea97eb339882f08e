"""The layout of a stored job, which no other module knows. `lua/lib/record.lua` is the other side.

A record is the fields of `State` and then of `Head`, with tabs between them, a newline, and the payload.
"""

from typing import NamedTuple


class State(NamedTuple):
    """The fields that scripts write. Times are in milliseconds."""

    due: str
    attempt: str
    losses: str
    fate: str
    deferred: str
    expires: str


class Head(NamedTuple):
    """The fields that the producer writes."""

    id: str
    name: str
    queue: str
    rank: str
    kind: str
    barrier: str
    position: str
    waits_on: str
    line_key: str = ""
    """Only a job that has a key stores this field."""


_STATE_SIZE = len(State._fields)


def format_call(head: Head, payload: bytes) -> bytes:
    """The producer's part of a record. A script puts the state before it."""
    return b"\n".join(("\t".join(head if head.line_key else head[:-1]).encode(), payload))


def parse_call(call: bytes) -> tuple[Head, bytes]:
    line, payload = call.split(b"\n", 1)
    return Head(*line.decode().split("\t")), payload


def parse(record: bytes) -> tuple[State, Head, bytes]:
    """Raises ValueError or TypeError if the record is corrupt."""
    line, payload = record.split(b"\n", 1)
    fields = line.decode().split("\t")
    return State._make(fields[:_STATE_SIZE]), Head(*fields[_STATE_SIZE:]), payload
