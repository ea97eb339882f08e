"""A message from Celery's broker as a job of the core.

Moving one is enqueue, then acknowledge. A crash between the two brings the message back, and the mark that
the enqueue left drops it.
"""

import base64
import hashlib
import json
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from kombu.utils import json as kombu_json
from kombu.utils.encoding import bytes_to_str

from shim.core.interface.queue import Effect, Once, Put, transfer
from shim.interop import bodies, gateway, messages, revoke, sqs_options
from shim.interop.backlog import sqs
from shim.interop.errors import PayloadError
from shim.interop.priority import Priorities

if TYPE_CHECKING:
    from kombu.message import Message as KombuMessage

    from shim.interop.protocols import CeleryApp

MARK_LIFE = 7 * 86400.0
"""How long the broker may take to bring back a message whose mover died."""
ECHO_LIFE = 600.0
"""What is left of that once the broker has let go of the message."""
RETURNED = "shim-returned:"
"""A rolled-back job's `message_id` starts so. Its ticket and the try at sending it follow."""

# A broker adds or changes these as it delivers, so they are no part of the call.
_BROKERS_HEADERS = frozenset({"redelivered", "x-delivery-count", "x-acquired-count"})
_BROKERS_PROPERTIES = frozenset(
    {"application_headers", "body_encoding", "content_encoding", "content_type", "delivery_tag", "expiration"}
    | {*sqs_options.DELAYS}
)
_SQS_VISIBILITY_TIMEOUT = 1800
_PROTOCOL_1_HEADERS = (
    "task",
    "id",
    "eta",
    "expires",
    "retries",
    "timelimit",
    "group",
    "root_id",
    "parent_id",
)


class Unreadable(Exception):
    """It is not a call that the core could hold."""


class Incoming(NamedTuple):
    message: messages.Message
    digest: str
    maybe_moved: bool
    """It is false for a first delivery over AMQP, which cannot be told from an identical earlier one."""
    redelivered: bool
    """Whether the broker may have handed it out before."""

    @property
    def returned(self) -> tuple[str, str] | None:
        return _ticket(self.message.properties)


def _ticket(properties: Mapping[str, object]) -> tuple[str, str] | None:
    label = str(properties.get("message_id"))
    ticket, _, attempt = label.removeprefix(RETURNED).partition(":")
    return (ticket, attempt) if label.startswith(RETURNED) else None


def from_kombu(received: "KombuMessage") -> Incoming:
    """What a kombu consumer was given, already decompressed."""
    if received.errors:
        raise Unreadable(repr(received.errors[0][1]))
    body = received.body
    headers = {key: value for key, value in received.headers.items() if key != "compression"}
    properties = {**received.properties, "delivery_info": received.delivery_info}
    encoding = received.content_encoding or "utf-8"
    body = body.encode(encoding) if isinstance(body, str) else bytes(body or b"")
    return _incoming(headers, properties, body, received.content_type, encoding)


def from_redis(stored: bytes) -> Incoming:
    """An item of one of Celery's lists."""
    return _from_json(stored, {})


def from_sqs(received: sqs.Received) -> Incoming:
    """A message as boto3 gives it. Its sender's `sqs_base64_encoding` decided whether it is wrapped."""
    body = received["Body"]
    try:
        stored = body if body.lstrip().startswith("{") else base64.b64decode(body)
    except ValueError as error:
        raise Unreadable(repr(error)) from error
    return _from_json(stored, {"sqs_message": received})


def _from_json(stored: bytes | str, came_by: dict[str, sqs.Received]) -> Incoming:
    try:
        fields = kombu_json.loads(stored)
        headers, properties, body = dict(fields.get("headers") or {}), fields["properties"], fields["body"]
        properties["delivery_info"] = (properties.get("delivery_info") or {}) | came_by
        body = base64.b64decode(body) if properties.get("body_encoding") == "base64" else body.encode()
        if compression := headers.pop("compression", None):  # A worker's digest is of the plain body too.
            body = bodies.decompress(body, compression)
        encoding = fields.get("content-encoding") or "utf-8"
        return _incoming(headers, properties, body, fields["content-type"], encoding)
    except Unreadable:
        raise
    except Exception as error:
        raise Unreadable(repr(error)) from error


def _incoming(
    sent: dict[str, Any], given: dict[str, Any], body: bytes, content_type: str | None, encoding: str
) -> Incoming:
    """`sent` and `given` are the headers and the properties, as the broker had them."""
    came_by = given.get("delivery_info") or {}
    headers = {key: value for key, value in sent.items() if key not in _BROKERS_HEADERS}
    properties = {key: value for key, value in given.items() if key not in _BROKERS_PROPERTIES}
    properties["priority"] = given.get("priority") or 0
    properties["delivery_info"] = {key: came_by.get(key) or "" for key in ("exchange", "routing_key")}
    if content_type == "application/json" and body.lstrip().startswith(b"{"):
        headers, body = _from_protocol_1(headers, body)
    if not isinstance(headers.get("task"), str) or not isinstance(content_type, str):
        raise Unreadable("It is not a task message in protocol 2, or in protocol 1 as JSON.")
    if not headers.get("id"):
        raise Unreadable("It has no task id.")
    message = messages.Message(
        cast(messages.Headers, headers), cast(messages.Properties, properties), body, content_type, encoding
    )

    returned, tag = _ticket(given), given.get("delivery_tag")  # On Redis each send has a tag of its own.
    redelivered = bool(came_by.get("redelivered"))
    if on_sqs := came_by.get("sqs_message"):  # There the tag is new for each delivery.
        tag = on_sqs["MessageId"]
        redelivered = str(on_sqs.get("Attributes", {}).get("ApproximateReceiveCount")) != "1"
    identity = [returned[0], message.headers["id"]] if returned else [tag, sorted(message.headers.items())]
    digest = hashlib.sha256(repr(identity).encode(errors="replace") + message.body).hexdigest()[:32]
    return Incoming(message, digest, bool(returned or tag or redelivered), redelivered)


def _from_protocol_1(headers: dict[str, Any], body: bytes) -> tuple[dict[str, Any], bytes]:
    """Clients in other languages still send protocol 1, which has everything in the body."""
    try:
        call = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Unreadable(repr(error)) from error
    call.setdefault("group", call.get("taskset"))
    headers = {key: call[key] for key in _PROTOCOL_1_HEADERS if call.get(key)} | headers
    embed = {key: call.get(key) for key in ("callbacks", "errbacks", "chain", "chord")}
    return headers, json.dumps([call.get("args") or [], call.get("kwargs") or {}, embed]).encode()


class Prepared(NamedTuple):
    incoming: Incoming
    put: Put
    mark: str


def _revoked_among(backend: Any, ids: list[str]) -> list[str]:
    """A key-value backend is asked about all of them at once."""
    try:
        keys = [backend.get_key_for_task(task_id) for task_id in ids]
        found = backend.mget(keys)
    except (AttributeError, NotImplementedError):
        return [task_id for task_id in ids if revoke.stored_state(backend, task_id) == "REVOKED"]
    if isinstance(found, Mapping):
        by_text = {bytes_to_str(key): value for key, value in found.items()}
        found = [by_text.get(bytes_to_str(key)) for key in keys]
    stored = zip(ids, found, strict=True)
    return [task_id for task_id, meta in stored if meta and backend.decode(meta)["status"] == "REVOKED"]


class Mover:
    """Enqueues messages on an app's core. The app is a compat or a bridged one."""

    def __init__(self, app: "CeleryApp") -> None:
        self._app = app
        self._priorities = Priorities(app)
        self._ask_backend_at = 0.0

    def job(self, message: messages.Message, queue: str) -> Put:
        try:
            offset = self._priorities.offset(message.properties["priority"])
            put = Put(messages.envelope(message, queue, offset))
            put.encode()
        except (ValueError, TypeError, AttributeError, OverflowError, PayloadError) as error:
            raise Unreadable(str(error)) from error
        return put

    def prepare(self, incoming: Incoming, queue: str) -> Prepared:
        """Raises `Unreadable` for this message alone, before it joins a batch."""
        return Prepared(incoming, self.job(incoming.message, queue), self.mark(incoming, queue))

    def move(self, incoming: Incoming, queue: str) -> bool:
        """Enqueue the message, and return False if it had been moved before."""
        return bool(self.move_all([self.prepare(incoming, queue)]))

    def take(self, batch: Sequence[Prepared]) -> Counter[str]:
        """Move a batch with no Celery worker around, and count the `moved` and the `repeated`.

        All that is left of those workers' revokes is the state that they stored.
        """
        if revoked := self._stored_as_revoked([str(each.incoming.message.headers["id"]) for each in batch]):
            revoke.end_jobs(self._app, revoked)
        moved = self.move_all(batch)
        return +Counter(moved=moved, repeated=len(batch) - moved)

    def move_all(self, batch: Sequence[Prepared]) -> int:
        """Returns how many had not been moved before."""
        batch = [
            each
            for each in batch
            if not (returned := each.incoming.returned) or self.is_first_copy(*returned)
        ]
        pairs: list[tuple[Effect, Effect]] = []
        for incoming, put, mark in batch:
            once = Once(mark, MARK_LIFE)
            pairs.append((once, put) if incoming.maybe_moved else (put, once))
        answers = gateway.run(self._app, transfer.import_jobs(pairs))
        return sum(new or not each.incoming.maybe_moved for each, new in zip(batch, answers, strict=True))

    def _stored_as_revoked(self, ids: list[str]) -> list[str]:
        if not ids or time.monotonic() < self._ask_backend_at:
            return []
        try:
            return _revoked_among(self._app.backend, ids)
        except Exception:  # There is none, or it is down, and neither may hold up the backlog.
            self._ask_backend_at = time.monotonic() + 60
            return []

    def mark(self, incoming: Incoming, queue: str) -> str:
        """An exchange may have given the same message to several queues."""
        return f"{incoming.digest}:{queue}"

    def was_moved(self, incoming: Incoming, queue: str) -> bool:
        return gateway.run(self._app, transfer.is_marked(self.mark(incoming, queue)))

    def is_first_copy(self, ticket: str, attempt: str) -> bool:
        """A rollback that was interrupted and run again may have sent a job twice."""
        return gateway.run(self._app, transfer.claim_mark(f"returned:{ticket}", attempt, 86400))

    def acknowledged(self, marks: Sequence[str]) -> None:
        gateway.run(self._app, transfer.expire_marks(marks, self._echo_life))

    @cached_property
    def _echo_life(self) -> float:
        """kombu hides a failed acknowledgement to SQS, whose message returns after the visibility timeout."""
        if not sqs.is_sqs(self._app):
            return ECHO_LIFE
        options = self._app.conf.broker_transport_options or {}
        return ECHO_LIFE + float(options.get("visibility_timeout") or _SQS_VISIBILITY_TIMEOUT)
