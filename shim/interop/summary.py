"""What is shown and kept of a call. Its body is left out wherever `argsrepr` may be hiding a secret."""

import json
from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgpack
from kombu.exceptions import DecodeError

from shim.core.interface.queue import abridged, masking
from shim.interop import bodies, hidden

_PLAIN = ("application/json", "application/x-msgpack")
_JSON_TYPES: dict[str, Callable[[Any], object]] = {
    "uuid": lambda value: UUID(value["hex"]),
    "decimal": Decimal,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "bytes": str.encode,
    "base64": b64decode,
}
_CANVASES = ("celery.chain", "celery.group", "celery.chord")


def summary(headers: Mapping[str, object], longest: int = abridged.ROOM) -> tuple[str, ...]:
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


def summary_to_keep(
    headers: Mapping[str, object], content_type: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> tuple[str, ...]:
    """For the history. Celery describes only the start of a long call, and this has its end too."""
    shown_args, shown_kwargs, *family = kept = summary(headers)
    is_cut = abridged.GAP in shown_args or abridged.GAP in shown_kwargs
    if content_type not in _PLAIN or not (is_cut or len(shown_args) + len(shown_kwargs) >= abridged.ROOM):
        return kept
    given = zip((headers.get("argsrepr", "()"), headers.get("kwargsrepr", "{}")), (args, kwargs), strict=True)
    if not (args or kwargs) or any(hidden.may_hide(str(shown), each) for shown, each in given):
        return kept
    return abridged.call(args, kwargs), "{}", *family


def peek(payload: bytes) -> tuple[dict[str, object], list[tuple[str, str]]]:
    """A payload's headers, and the name and id of each step that its chain has left.

    Unlike `messages.unpack` it runs no decoder that an application has registered, as one may unpickle.
    """
    content_type, body, headers = _parts(payload)
    return headers, _chain(body) if content_type == "application/json" else []


def _parts(payload: bytes) -> tuple[str, bytes, dict[str, object]]:
    with suppress(ValueError, TypeError, RecursionError):
        match msgpack.unpackb(payload, strict_map_key=False, unicode_errors="surrogatepass"):
            case [int(), str(content_type), str(), bytes(body), dict(headers), dict()]:
                return content_type, body, headers
    return "", b"", {"argsrepr": "(unreadable)"}


def _chain(body: bytes) -> list[tuple[str, str]]:
    if b'"chain": null' in body[-100:]:
        return []
    with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
        steps = reversed(json.loads(body)[2]["chain"])
        return [(str(step["task"]), str(step["options"].get("task_id") or "")) for step in steps]
    return []


def plain_body(payload: bytes) -> Any:
    """The body, if that is JSON or msgpack, and else None. Like `peek`, it runs no application's code."""
    content_type, body, headers = _parts(payload)
    if content_type in _PLAIN:
        with suppress(ValueError, TypeError, RecursionError, DecodeError):
            if method := headers.get("compression"):
                body = bodies.decompress(body, str(method))
            is_json = content_type == "application/json"
            return (
                json.loads(body, object_hook=_typed)
                if is_json
                else msgpack.unpackb(body, strict_map_key=False)
            )
    return None


def _typed(fields: dict[str, Any]) -> object:
    """kombu's own JSON types, as the sender described them. An application's types stay as they are."""
    build = _JSON_TYPES.get(str(fields.get("__type__"))) if "__value__" in fields else None
    with suppress(ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
        return build(fields["__value__"]) if build else fields
    return fields


def later_steps(payload: bytes, is_join: bool) -> list[tuple[str, str]]:
    """The name and id of each call that this job carries: the rest of its chain, and its chord's body."""
    match plain_body(payload):
        case [[body], _, _] if is_join:
            signatures = _signatures(body)
        case [_, _, dict(embed)]:
            signatures = _signatures([embed.get("chord"), embed.get("chain")])
        case _:
            headers = _parts(payload)[2]
            body_id = is_join and headers.get("result_id")
            return [(str(headers.get("body_name") or ""), str(body_id))] if body_id else []
    named = ((str(each.get("task")), each["options"].get("task_id")) for each in signatures)
    return [(name, str(id)) for name, id in named if id and name not in _CANVASES]


def leads_to_a_chord(payload: bytes) -> bool:
    """Whether the call, or a later step of its chain, is in a chord's header."""
    match plain_body(payload):
        case [_, _, dict(embed)]:
            steps = embed.get("chain") if isinstance(embed.get("chain"), list) else None
            later = (step.get("options") for step in steps or () if isinstance(step, dict))
            places = (embed, *(options for options in later if isinstance(options, dict)))
            return any(place.get("chord") or place.get("member_of") for place in places)
    return bool(_parts(payload)[2].get("group"))


def _signatures(value: object) -> list[dict[str, Any]]:
    """Those that will run if all goes well, so no callback of an error and nothing in a call's arguments."""
    found: list[Any] = []
    pending = [value]
    while pending:
        match pending.pop():
            case list(several):
                pending += several
            case dict(signature) if isinstance(options := signature.get("options"), dict):
                found.append(signature)
                pending += options.get("chain"), options.get("chord")
                if signature.get("task") in _CANVASES and isinstance(parts := signature.get("kwargs"), dict):
                    pending += parts.get("tasks"), parts.get("header"), parts.get("body")
    return found
