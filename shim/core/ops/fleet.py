"""The workers of a namespace, and messages to them."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from shim.core.model.selection import Selection
from shim.core.ops.transitions import parse_queues
from shim.core.redis.requests import Channel, Command, Key, Script, Steps


@dataclass(frozen=True)
class Member:
    """A worker whose lease is live."""

    id: str
    name: str
    queues: list[str]
    """Names, patterns and exclusions. Ask `served` about a queue."""
    info: dict[str, Any] = field(repr=False)
    """What it said of itself: host, pid, pool, concurrency, started, tasks, commands and more."""

    @cached_property
    def served(self) -> Selection:
        return Selection(self.queues)


@dataclass(frozen=True)
class Reply:
    worker: str
    name: str
    value: Any
    error: str | None


class _Registration(NamedTuple):
    worker: bytes
    lease_left_ms: int
    entry: bytes
    """Its queues, a newline, and its description."""


def _registrations() -> Steps[list[_Registration]]:
    return list(map(_Registration._make, (yield Script("roster"))))


def roster() -> Steps[list[Member]]:
    members = []
    for registration in (yield from _registrations()):
        if registration.lease_left_ms > 0:
            queues, _, description = registration.entry.partition(b"\n")
            info = json.loads(description)
            members.append(Member(registration.worker.decode(), info["name"], parse_queues(queues), info))
    return sorted(members, key=lambda member: member.id)


def lapsed() -> Steps[list[str]]:
    """The workers whose leases have run out, and which nobody has yet reaped."""
    return [each.worker.decode() for each in (yield from _registrations()) if each.lease_left_ms <= 0]


def lapsed_names() -> Steps[dict[str, str]]:
    """The same workers' names, by their ids."""
    gone = (each for each in (yield from _registrations()) if each.lease_left_ms <= 0)
    return {each.worker.decode(): json.loads(each.entry.partition(b"\n")[2])["name"] for each in gone}


def reply(token: str, answer: str) -> Steps[None]:
    yield Script("reply", (token, answer))


def tell(
    command: str, arguments: Mapping[str, Any] | None = None, to: Sequence[str] | None = None, token: str = ""
) -> Steps[None]:
    """Send a command, with JSON arguments, to the workers with these ids or to all."""
    message = {
        "id": os.urandom(12).hex(),
        "command": command,
        "arguments": arguments,
        "to": to,
        "reply": token,
    }
    yield Command(("PUBLISH", Channel("control"), json.dumps(message)))


def ask(
    command: str,
    arguments: Mapping[str, Any] | None,
    to: Sequence[str],
    timeout: float,
    limit: int | None = None,
) -> Steps[list[Reply]]:
    """Like `tell`, and collect replies until all have answered, `limit` have, or the time is up."""
    token, deadline = os.urandom(12).hex(), time.monotonic() + timeout
    replies: dict[str, Reply] = {}
    yield from tell(command, arguments, to, token)
    while len(replies) < min(len(to), limit or len(to)) and (left := deadline - time.monotonic()) > 0:
        if popped := (yield Command(("BLPOP", Key(f"reply:{token}"), f"{max(left, 0.01):.3f}"), left)):
            answer = Reply(**json.loads(popped[1]))
            replies[answer.worker] = answer
    return list(replies.values())


def is_alive(worker: str) -> Steps[bool]:
    lease = yield Command(("ZSCORE", Key("workers"), worker))
    whole_seconds, _ = yield Command(("TIME",))
    return lease is not None and float(lease) / 1000 >= int(whole_seconds)


def await_leaving(worker: str, seconds: int) -> Steps[None]:
    """A worker that was told to stop replies under its own id as it leaves."""
    yield Command(("BLPOP", Key(f"reply:{worker}"), seconds), seconds)
