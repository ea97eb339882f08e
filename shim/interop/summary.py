"""What is shown and kept of a call. Its body is left out, since `argsrepr` is there to hide secrets."""

import json
from collections.abc import Mapping
from contextlib import suppress

import msgpack

from shim.core.interface.queue import masking


def summary(headers: Mapping[str, object], longest: int = 160) -> tuple[str, ...]:
    """`argsrepr` and `kwargsrepr`. Within a workflow, also the ids of the root, the parent and the group."""
    get = headers.get
    shown = (
        masking.mask(str(get("argsrepr", "()")))[:longest],
        masking.mask(str(get("kwargsrepr", "{}")))[:longest],
    )
    root, parent, group = get("root_id"), get("parent_id"), get("group")
    if parent or group or (root and root != get("id")):
        return *shown, *(str(each or "")[:1024] for each in (root, parent, group))
    return shown


def peek(payload: bytes) -> tuple[dict[str, object], list[tuple[str, str]]]:
    """A payload's headers, and the name and id of each step that its chain has left.

    Unlike `messages.unpack` it runs no decoder that an application has registered, as one may unpickle.
    """
    with suppress(ValueError, TypeError, RecursionError):
        match msgpack.unpackb(payload, strict_map_key=False, unicode_errors="surrogatepass"):
            case [int(), str(content_type), str(), bytes(body), dict(headers), dict()]:
                return headers, _chain(body) if content_type == "application/json" else []
    return {"argsrepr": "(unreadable)"}, []


def _chain(body: bytes) -> list[tuple[str, str]]:
    with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
        steps = reversed(json.loads(body)[2]["chain"])
        return [(str(step["task"]), str(step["options"].get("task_id") or "")) for step in steps]
    return []
