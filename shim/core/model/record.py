"""The layout of a stored job. `lua/lib/record.lua` is the other side.

A record is its fields with tabs between them, a newline, and the payload. Scripts write the first six fields:
due, attempt, losses, fate, deferred and expires, with times in milliseconds. The others are those of `Head`.
"""

from typing import NamedTuple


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


_FIELDS = 6 + len(Head._fields)


def format_call(head: Head, payload: bytes) -> bytes:
    """The producer's part of a record. A script puts the state before it."""
    return b"\n".join(("\t".join(head if head.line_key else head[:-1]).encode(), payload))


def parse_call(call: bytes) -> tuple[Head, bytes]:
    line, payload = call.split(b"\n", 1)
    return Head(*line.decode().split("\t")), payload


def parse(record: bytes) -> tuple[list[str], bytes]:
    """The fields and the payload. Raises ValueError if the record is corrupt."""
    line, payload = record.split(b"\n", 1)
    fields = line.decode().split("\t")
    if len(fields) == _FIELDS - 1:
        fields.append("")
    return fields, payload
