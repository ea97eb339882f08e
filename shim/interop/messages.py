"""A protocol 2 message as a job, and back.

The payload is a msgpack array: [FORMAT, content type, content encoding, body, headers, properties].
Headers and properties hold only what differs from their usual values and from the job's id, name and queue.
"""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Required, TypedDict

import msgpack
from kombu.exceptions import DecodeError
from kombu.utils import json

from shim.core.interface.queue import Envelope, new_packer, stored_key
from shim.interop import bodies, sqs_options
from shim.interop.errors import PayloadError

KEY_HEADER = "shim_key"
"""The header that carries a key of the caller's. A retry keeps it, like any other."""
KIND = "celery"
FORMAT = 1
_LAYOUT = (int, str, str, bytes, dict, dict)
_KOMBU_JSON = 1  # The msgpack extension that carries a header of a type which only kombu's JSON knows.
_KEPT_BUFFER = 64 * 1024  # A packer's buffer never shrinks, so one that has grown past this is dropped.

# Making a packer takes longer than packing a message, so they are reused.
_idle_packers: list[msgpack.Packer] = []


class FromNow(str):
    """An ISO time made from a number of seconds. Redis times it, so the sender's clock cannot skew it."""

    __slots__ = ()


class Headers(TypedDict, total=False):
    """Protocol 2's headers. An application may add its own, which travel with these."""

    task: Required[str]
    id: Required[str]
    lang: str
    shadow: str | None
    eta: str | None
    expires: str | None
    group: str | None
    group_index: int | None
    retries: int
    timelimit: list[float | None]
    """The hard limit comes first, and then the soft one."""
    root_id: str | None
    parent_id: str | None
    argsrepr: str
    kwargsrepr: str
    origin: str
    ignore_result: bool | None
    replaced_task_nesting: int
    stamped_headers: list[str] | None
    stamps: dict[str, Any]
    compression: str


class DeliveryInfo(TypedDict):
    exchange: str
    routing_key: str


class Properties(TypedDict, total=False):
    """Protocol 2's properties. An option of `apply_async` that Celery does not know travels with these."""

    correlation_id: str
    reply_to: str
    delivery_mode: int
    delivery_info: DeliveryInfo
    expiration: str
    message_id: str
    priority: int | str
    """Celery's number, or the name of one of the core's lanes."""


class Embed(TypedDict, total=False):
    """The third part of a body. Its signatures arrive as plain dictionaries."""

    callbacks: list[dict[str, Any]] | None
    errbacks: list[dict[str, Any]] | None
    chain: list[dict[str, Any]] | None
    """The steps that remain, with the last one first."""
    chord: dict[str, Any] | None


Body = tuple[Sequence[Any], dict[str, Any], Embed]
"""A call's arguments and keyword arguments, and what is to follow it."""


@dataclass(slots=True)
class Message:
    headers: Headers
    properties: Properties
    body: bytes
    content_type: str
    content_encoding: str
    payload: Any = None
    """The body as values, which a received message has once `decode` has read it."""

    def custom_header(self, name: str) -> Any:
        """A header that protocol 2 does not define, or None."""
        return self.headers.get(name)

    def decode(self, accept: Collection[str]) -> tuple[list[Any], dict[str, Any], Embed]:
        """The arguments, the keyword arguments, and the callbacks, errbacks, chain and chord."""
        compression = self.headers.get("compression")
        self.payload = bodies.decode(self.body, self.content_type, self.content_encoding, compression, accept)
        match self.payload:
            case [args, kwargs, embed] if isinstance(args, (list, tuple)) and isinstance(kwargs, dict):
                return args, kwargs, embed if isinstance(embed, dict) else {}  # type: ignore[return-value]
        raise DecodeError("The body is not the [args, kwargs, embed] of Celery's protocol 2.")


_USUAL_HEADERS: Headers = {
    "lang": "py",
    "shadow": None,
    "eta": None,
    "expires": None,
    "group": None,
    "group_index": None,
    "retries": 0,
    "parent_id": None,
    "argsrepr": "()",
    "kwargsrepr": "{}",
    "ignore_result": False,
    "replaced_task_nesting": 0,
    "stamped_headers": None,
    "task": "",
    "id": "",
    "root_id": "",
    "timelimit": [],
    "stamps": {},
}


def _usual_headers(id: str, name: str) -> Headers:
    usual = _USUAL_HEADERS.copy()
    usual["task"], usual["id"], usual["root_id"] = name, id, id
    usual["timelimit"], usual["stamps"] = [None, None], {}
    return usual


def _usual_properties(id: str, queue: str) -> Properties:
    return {
        "correlation_id": id,
        "delivery_mode": 2,
        "delivery_info": {"exchange": "", "routing_key": queue},
        "priority": 0,
    }


def _unusual(given: Mapping[str, object], usual: Mapping[str, object]) -> dict[str, object]:
    unusual = {}
    for key, value in given.items():
        if key not in usual or usual[key] != value:
            unusual[key] = value
    return unusual


def _as_extension(value: object) -> object:
    return msgpack.ExtType(_KOMBU_JSON, json.dumps(value).encode())


def _from_extension(_code: int, data: bytes) -> object:
    return json.loads(data)


def pack(message: Message, id: str, name: str, queue: str) -> bytes:
    headers = _unusual(message.headers, _usual_headers(id, name))
    properties = _unusual(message.properties, _usual_properties(id, queue))
    fields = (FORMAT, message.content_type, message.content_encoding, message.body, headers, properties)
    try:
        packer = _idle_packers.pop()
    except IndexError:
        packer = new_packer(default=_as_extension, unicode_errors="surrogatepass")
    try:
        payload: bytes = packer.pack(fields)
    except (TypeError, ValueError, RecursionError) as error:
        raise PayloadError(f"A header or option of {name} cannot be sent: {error}") from error
    if len(payload) <= _KEPT_BUFFER:
        _idle_packers.append(packer)
    return payload


def unpack(payload: bytes, id: str, name: str, queue: str) -> Message:
    """It reads no body, so it is safe on any payload. One that is not ours raises kombu's `DecodeError`."""
    try:
        fields = msgpack.unpackb(
            payload, ext_hook=_from_extension, strict_map_key=False, unicode_errors="surrogatepass"
        )
    except Exception as error:  # Registered JSON types run their own decoders here.
        raise DecodeError(f"The payload is not a Celery message: {error!r}") from error
    if type(fields) is not list or tuple(map(type, fields)) != _LAYOUT or fields[0] != FORMAT:
        raise DecodeError(f"The payload is not a Celery message in format {FORMAT}.")
    _, content_type, encoding, body, headers, properties = fields
    message = Message(_usual_headers(id, name), _usual_properties(id, queue), body, content_type, encoding)
    message.headers.update(headers)
    message.properties.update(properties)
    return message


def moment(value: str | datetime) -> datetime:
    """An `eta` or `expires` header. As in Celery's workers, a time without a zone is in UTC."""
    when = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    return when if when.tzinfo else when.replace(tzinfo=UTC)


def _timing(value: str | datetime) -> tuple[float | None, float | None]:
    """Either the seconds from now, or the Unix time."""
    at = moment(value).timestamp()
    return (max(at - time.time(), 0), None) if isinstance(value, FromNow) else (None, at)


def envelope(
    message: Message,
    queue: str,
    priority: int = 0,
    member_of: tuple[str, str] | None = None,
    waits_on: str | None = None,
) -> Envelope:
    """`priority` is the core's, from `priority.offset`."""
    headers = message.headers
    id, name = str(headers["id"]), headers["task"]
    job = Envelope(id, name, queue, pack(message, id, name, queue), KIND, priority)
    job.member_of, job.waits_on = member_of, waits_on
    if (key := message.custom_header(KEY_HEADER)) is not None:
        job.line_key = stored_key(key)
    if eta := headers.get("eta"):
        job.delay, job.at = _timing(eta)
    delay = sqs_options.delay(message.properties, queue)
    if delay and not (eta and moment(eta).timestamp() > time.time() + delay):
        job.delay, job.at = delay, None
    if expires := headers.get("expires"):
        job.expires_in, job.expires_at = _timing(expires)
    return job
