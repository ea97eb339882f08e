"""Diverts sends. Celery builds, routes and announces each message, and only the last step differs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shim.bridge.ops import broker
from shim.bridge.patches.beat import before_celerys_broker
from shim.bridge.patches.outbox import FROM_NOW
from shim.core.errors import ConfigError
from shim.core.interface.queue import transitions
from shim.interop import gateway, held, messages, once, publish, send_retries, task_options
from shim.interop.priority import is_lane

if TYPE_CHECKING:
    from kombu.messaging import Producer

    from shim.bridge.patches.install import Bridge
    from shim.interop.messages import Body, DeliveryInfo, Properties
    from shim.interop.protocols import CeleryAMQP


def create_task_sender(
    bridge: "Bridge", amqp: "CeleryAMQP", create_sender: Callable[[], Callable[..., object]]
) -> Callable[..., object]:
    send = create_sender()

    def send_task_message(
        producer: "Producer", name: str, message: Any, *args: Any, **options: Any
    ) -> object:
        if (holder := held.current.get()) and message.sent_event:
            queue = options.get("queue")
            holder.note_event({**message.sent_event, "queue": getattr(queue, "name", queue)})
            message = message._replace(sent_event=None)
        return send(_RoutingProducer(bridge, producer), name, message, *args, **options)

    return send_task_message


class _RoutingProducer:
    """It stands in for kombu's producer, and gives that one only the calls that are routed to Celery."""

    def __init__(self, bridge: "Bridge", producer: "Producer") -> None:
        self._bridge, self._producer = bridge, producer

    def __getattr__(self, name: str) -> object:
        return getattr(self._producer, name)

    def publish(self, body: "Body", **options: Any) -> object:
        bridge, headers = self._bridge, options.get("headers") or {}
        if held.current.get():
            self._hold(body, options)
            return None
        if "task" in headers:  # An event has no such header, and neither has protocol 1.
            exchange = getattr(options["exchange"], "name", options["exchange"])
            queue = broker.only_queue(bridge.app, exchange, options["routing_key"])
            with gateway.untimed_if_own(headers.get("id")):
                if queue and bridge.routes.get().goes_to_shim(headers, queue):
                    # An error here is the caller's. Falling back on Celery could run the call twice.
                    with send_retries.applied(bridge.app.conf, options):
                        self._enqueue(body, options, exchange, queue)
                    return None
            if is_lane(options.get("priority")):
                options["priority"] = bridge.priorities.number(options["priority"])
            asked = task_options.take_once_options(bridge.app, headers)
            if idempotency := once.idempotency(headers, body, asked):
                if earlier := gateway.run(bridge.app, transitions.first_ids(idempotency)):
                    once.follow(headers, earlier)
                    return None
                # The key is noted last, so that a send that fails can be made again.
                published = self._to_celery(body, options)
                gateway.emit(bridge.app, *idempotency.protect([str(headers["id"])], ()))
                return published
        return self._to_celery(body, options)

    def _to_celery(self, body: "Body", options: dict[str, Any]) -> object:
        before_celerys_broker(self._producer, options)
        return self._producer.publish(body, **options)

    def _hold(self, body: "Body", options: dict[str, Any]) -> None:
        """Whoever sends the outbox's row looks up the route."""
        headers = options.get("headers") or {}
        if "task" not in headers:
            raise ConfigError("The outbox cannot hold a call in protocol 1. Set task_protocol = 2.")
        for name in options.pop(FROM_NOW, ()):
            headers[name] = headers[name] and messages.FromNow(headers[name])
        exchange = getattr(options["exchange"], "name", options["exchange"]) or ""
        message = self._encode(body, options, exchange)
        held.keep_declared(message, options.get("declare") or ())
        publish.enqueue(self._bridge.app, message, [options["routing_key"] or exchange], 0)

    def _enqueue(self, body: "Body", options: dict[str, Any], exchange: str, queue: str) -> None:
        message = self._encode(body, options, exchange)
        priority = self._bridge.priorities.offset(message.properties["priority"])
        publish.enqueue(self._bridge.app, message, [queue], priority)

    def _encode(self, body: "Body", options: dict[str, Any], exchange: str) -> messages.Message:
        properties: Properties = {}
        publish.add_properties(properties, options)
        came_by: DeliveryInfo = {"exchange": exchange, "routing_key": options["routing_key"]}
        return publish.encode(
            options["headers"], properties, body, came_by, options["serializer"], options["compression"]
        )
