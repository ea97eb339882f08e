"""An event is a dict with a `type` and a `timestamp`."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from kombu import serialization
from kombu.clocks import LamportClock
from kombu.utils import json

__all__ = ("Event", "group_from")

CLOCK = LamportClock()


def Event(type: str, _fields: Mapping[str, Any] | None = None, **fields: Any) -> dict[str, Any]:
    return {"timestamp": time.time(), **(_fields or {}), **fields, "type": type}


def group_from(type: str) -> str:
    """Return the part before the dash: the group of "task-sent" is "task"."""
    return type.partition("-")[0]


def encode(event: Mapping[str, Any], serializer: str) -> bytes | str:
    """JSON goes as it is. Any other form follows a line that names it."""
    if serializer == "json":
        return str(json.dumps(event))
    content_type, encoding, body = serialization.dumps(dict(event), serializer)
    data: bytes = body.encode(encoding) if isinstance(body, str) else body
    return f"{content_type} {encoding}\n".encode() + data


def decode(message: bytes, accept: Iterable[str]) -> dict[str, Any]:
    """Raises `ContentDisallowed` for a serializer that is not accepted."""
    if message.startswith(b"{"):
        return dict(json.loads(message))
    label, _, body = message.partition(b"\n")
    content_type, encoding = label.decode().split()
    accepted = serialization.prepare_accept_content(set(accept))
    return dict(serialization.loads(body, content_type, encoding, accept=accepted))
