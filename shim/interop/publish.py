"""The last steps of a send in both modes: a routed call is encoded as a message, and enqueued as jobs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from kombu.entity import maybe_delivery_mode

from shim.core.interface.queue import Effect, Joins, Put
from shim.interop import bodies, gateway, messages, once, publish_hook, saved_state, sqs_options, task_options
from shim.interop.messages import Body, DeliveryInfo, Headers, Message, Properties

if TYPE_CHECKING:
    from shim.interop.protocols import CeleryApp

# Celery or kombu acts on each of these options, and passes any other on as a property.
_NOT_PROPERTIES = frozenset(
    """
    queue exchange exchange_type routing_key headers serializer compression member_of waits_on
    declare retry retry_policy timeout confirm_timeout event_dispatcher mandatory immediate
    """.split()  # noqa: SIM905
)


def add_properties(properties: Properties, options: Mapping[str, Any]) -> None:
    """Add the options of a send that travel with its message."""
    for name in options:
        if name not in _NOT_PROPERTIES:
            properties[name] = options[name]  # type: ignore[literal-required]


def encode(
    headers: Headers,
    properties: Properties,
    body: Body,
    came_by: DeliveryInfo,
    serializer: str,
    compression: str | None,
) -> Message:
    """The properties take the forms that kombu gives them."""
    properties = properties.copy()
    properties["delivery_info"] = came_by
    properties["priority"] = properties.get("priority") or 0
    if "delivery_mode" in properties:
        properties["delivery_mode"] = maybe_delivery_mode(properties["delivery_mode"])
    if "expiration" in properties and (seconds := properties.pop("expiration")) is not None:
        properties["expiration"] = str(int(float(seconds) * 1000))
    content_type, encoding, data = bodies.encode(body, serializer)
    if compression:
        data, headers["compression"] = bodies.compress(data, compression)
    return Message(headers, properties, data, content_type, encoding, body)


def enqueue(
    app: "CeleryApp",
    message: Message,
    queues: Sequence[str],
    priority: int,
    member_of: tuple[str, str] | None = None,
    waits_on: str | None = None,
    before: Sequence[Effect] = (),
) -> None:
    """Put a job in each queue, after the effects `before`. `priority` is the core's."""
    if publish_hook.is_needed():
        publish_hook.publish(
            message, partial(_emit, app, message, queues, priority, member_of, waits_on, before)
        )
    else:
        _emit(app, message, queues, priority, member_of, waits_on, before)


def _emit(
    app: "CeleryApp",
    message: Message,
    queues: Sequence[str],
    priority: int,
    member_of: tuple[str, str] | None,
    waits_on: str | None,
    before: Sequence[Effect],
) -> None:
    headers, effects = message.headers, [*before]
    asked = task_options.take_once_options(app, headers)
    profile = task_options.profile(app, headers["task"])
    for queue in queues:
        job = messages.envelope(message, queue, priority, member_of, waits_on)
        task_options.add_key(app, message, job, profile)
        if len(queues) == 1 and (asked or profile.debounce or profile.is_unique):
            job.share = once.share(message, job, profile, asked)
        if saved_state.RESUMES in message.properties:
            job.saved = saved_state.inherited(job.id, message.properties)
        effects.append(Put(job))
    if asked and (idempotency := once.idempotency(headers, message.payload, asked)):
        effects = idempotency.protect([str(headers["id"])], effects)
    joins = Joins()
    if queues and sqs_options.DEDUPLICATION_ID in message.properties:
        gateway.emit(app, *effects, guards=sqs_options.guards(message.properties, queues[0]), joins=joins)
    else:
        gateway.emit(app, *effects, joins=joins)
    if joins:
        once.follow(headers, joins.get(str(headers["id"])))
