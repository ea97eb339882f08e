"""From a routed message to jobs in the queue, with the publish signals around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from kombu.entity import Queue

from shim.compat import signals
from shim.compat._send import stored_steps
from shim.core.errors import ConfigError
from shim.core.interface.queue import Effect
from shim.interop import bindings, gateway, held, send_retries
from shim.interop.priority import check_lane
from shim.interop.publish import add_properties, encode, enqueue

if TYPE_CHECKING:
    from shim.compat.app.amqp import AMQP, task_message
    from shim.interop.messages import DeliveryInfo


def publish(amqp: AMQP, name: str, message: task_message, options: dict[str, Any]) -> None:
    app, defaults = amqp.app, amqp.defaults
    headers, properties, body, sent_event = message
    if options:
        if custom := options.get("headers"):
            headers.update(custom)
        add_properties(properties, options)
    queue, exchange, routing_key = _address(amqp, options)
    declared = [queue] if queue else []
    if entities := options.get("declare"):
        declared += [entity for entity in entities if isinstance(entity, Queue)]
    came_by: DeliveryInfo = {"exchange": exchange, "routing_key": routing_key}
    shown: Any = _protocol_1_body(message) if defaults.protocol == 1 else body

    if signals.before_task_publish.receivers:
        policy = {**app.conf.task_publish_retry_policy, **(options.get("retry_policy") or {})}
        details = {"properties": properties, "declare": declared, "retry_policy": policy, **came_by}
        signals.before_task_publish.send(sender=name, body=shown, headers=headers, **details)
        if defaults.protocol == 1:
            body = shown["args"], shown["kwargs"], body[2]

    holder = held.current.get()
    queues: Sequence[str] = (routing_key,)
    if exchange and holder:  # Bindings are in Redis, so whoever sends the row reads them.
        queues = (_likely_queue(amqp, exchange, routing_key, declared),)
    elif exchange:
        queues = targets(amqp, exchange, routing_key, declared)
    member_of, waits_on = options.get("member_of"), options.get("waits_on")
    pages: list[Effect] = []
    serializer = options.get("serializer") or defaults.serializer
    args, kwargs, embed = body
    if embed and (steps := embed.get("chain")):
        if len(queues) == 1 and not (exchange and holder):
            steps, pages, waits_on = stored_steps.shorten(app, steps, serializer)
        else:  # Stored steps belong to one job, so each copy of a broadcast carries them all.
            stored_steps.complete(app, steps := list(steps))
        body = args, kwargs, {**embed, "chain": steps}
    compression = options.get("compression") or defaults.compression
    encoded = encode(headers, properties, body, came_by, serializer, compression)
    if holder:
        check_lane(encoded.properties["priority"])
        held.keep_declared(encoded, declared)
    priority = 0 if holder else app.priorities.offset(encoded.properties["priority"])
    if defaults.has_retry_policy or "retry" in options or "retry_policy" in options:
        with send_retries.applied(app.conf, options):
            enqueue(app, encoded, queues, priority, member_of, waits_on, pages)
    else:
        enqueue(app, encoded, queues, priority, member_of, waits_on, pages)

    if signals.after_task_publish.receivers:
        signals.after_task_publish.send(sender=name, body=shown, headers=headers, **came_by)
    if signals.task_sent.receivers:
        signals.task_sent.send(
            sender=name,
            task_id=headers["id"],
            task=name,
            args=args,
            kwargs=kwargs,
            eta=headers["eta"],
            taskset=headers["group"],
        )
    if sent_event:
        fields: dict[str, Any] = {**sent_event, "queue": queue and queue.name, **came_by}
        if holder:
            return holder.note_event(fields)
        with app.events.default_dispatcher() as dispatcher:
            dispatcher.send("task-sent", **fields)


def _protocol_1_body(message: task_message) -> dict[str, Any]:
    """What the publish signals show under `task_protocol = 1`. The job itself is always in protocol 2."""
    args, kwargs, embed = message.body
    fields = {**message.headers, **embed}
    shared = ("task", "id", "group", "group_index", "retries", "eta", "expires")
    return {
        **{key: fields[key] for key in (*shared, "callbacks", "errbacks", "chord")},
        "args": args,
        "kwargs": kwargs,
        "timelimit": tuple(message.headers["timelimit"]),
        "taskset": message.headers["group"],
        "utc": True,
    }


def _address(amqp: AMQP, options: dict[str, Any]) -> tuple[Queue | None, str, str]:
    """The queue, exchange and routing key. With no exchange, the routing key is the queue's name."""
    queue, exchange, routing_key = options.get("queue"), options.get("exchange"), options.get("routing_key")
    if exchange is not None:
        exchange = getattr(exchange, "name", exchange)
    if queue is None:
        if exchange:
            return None, exchange, routing_key or amqp.queues.default_routing_key or ""
        queue = amqp.default_queue
    elif isinstance(queue, str):
        queue = amqp.queues[queue]
    if exchange and routing_key:
        return queue, exchange, routing_key
    if not queue.exchange or (options.get("exchange_type") or queue.exchange.type) == "direct":
        return queue, "", queue.name
    return queue, exchange or queue.exchange.name, routing_key or queue.routing_key or ""


def _likely_queue(amqp: AMQP, exchange: str, routing_key: str, declared: list[Queue]) -> str:
    """A chord's join goes to the queue of its first member."""
    bound = bindings.declared((*declared, *amqp.queues.values()), exchange)
    names = bindings.destinations(bound, routing_key, bindings.as_on_rabbitmq)
    return next((name for name in names if not bindings.is_broadcast(name)), str(amqp.default_queue.name))


def targets(amqp: AMQP, exchange: str, routing_key: str, declared: list[Queue]) -> list[str]:
    names = _bound_queues(amqp, exchange, routing_key, declared)
    fixed = [name for name in names if not bindings.is_broadcast(name)]
    if len(fixed) == len(names):
        return names
    from shim.core.interface.queue import roster

    served = {name for worker in gateway.run(amqp.app, roster()) for name in worker.served.names}
    return fixed + sorted(name for name in served if name.startswith(bindings.broadcast_prefix(exchange)))


def _bound_queues(amqp: AMQP, exchange: str, routing_key: str, declared: list[Queue]) -> list[str]:
    """The queues that a broker would deliver to. A message for none is refused, never dropped."""
    known = {queue.name: queue for queue in (*amqp.queues.values(), *declared)}
    bound = bindings.declared(known.values(), exchange)
    # Another service may have bound a queue too. This app's word holds for those that it binds itself.
    own = {each.queue for each in bound}
    bound += (each for each in gateway.run(amqp.app, bindings.shared(exchange)) if each.queue not in own)
    names = bindings.destinations(bound, routing_key, bindings.as_on_rabbitmq)
    on_redis = bindings.destinations(bound, routing_key, bindings.as_on_redis)
    if (further := [name for name in on_redis if name not in names]) and not amqp.app.priorities.is_amqp:
        names += further  # Celery on Redis delivered to these too, and the application may rely on it.
    if names:
        return names
    if amqp.queues.create_missing and exchange == routing_key:
        return [exchange]  # That is how a queue that a worker makes for -Q is bound.
    raise ConfigError(
        f"No queue is bound to the exchange {exchange!r} with the routing key {routing_key!r}. "
        "Declare one in task_queues, start a worker that does, or name it with queue=."
    )
