"""Rolling back: waiting and scheduled jobs go from the core to Celery's broker.

A job is released from the core, published, and only then forgotten. If that is interrupted, the next try
publishes it again under the same ticket, and Celery's workers run only the first copy that they meet.
"""

import os
from typing import Any

from kombu.entity import Queue
from kombu.exceptions import DecodeError
from kombu.messaging import Producer

from shim.bridge import broker, census, routes
from shim.compat.handover.messages import RETURNED
from shim.compat.translate import wire
from shim.core import handover, queries
from shim.core.delivery import Delivery, Fate
from shim.core.transitions import BATCH


def take_back(app: Any, pattern: str) -> tuple[int, int]:
    """Return the pattern's jobs that are now routed to Celery. Counts those that went, and that cannot."""
    store = app.native.store
    table = store.run(routes.read())
    waiting, stuck = [], 0
    for delivery, running, place in census.jobs(store, payloads=True):
        if routes.matches(pattern, delivery.name) and _belongs_to_celery(delivery, table):
            if running or delivery.fate is not Fate.FRESH or delivery.member_of:
                stuck += 1
            else:
                waiting.append((not place, place or delivery.due, delivery.key))
    keys = [key for *_, key in sorted(waiting)]
    returned = send_leavers(app)
    if keys:
        with broker.connect(app) as connection:  # First, so that nothing leaves for a broker that is down.
            for start in range(0, len(keys), BATCH):
                store.run(handover.release(keys[start : start + BATCH]))
                returned += _send(app, connection, store.run(handover.leavers()))
    return returned, stuck


def _belongs_to_celery(delivery: Delivery, table: routes.Routes) -> bool:
    if delivery.kind != wire.KIND or table.share(delivery.name).percent == 100:
        return False
    try:
        return not table.goes_to_shim(_message(delivery).headers, delivery.queue)
    except DecodeError:
        return False


def _message(delivery: Delivery) -> wire.Message:
    return wire.unpack(delivery.payload, delivery.id, delivery.name, delivery.queue)


def send_leavers(app: Any, older_than: float = 0.0) -> int:
    """Finish what an interrupted rollback had released."""
    run = app.native.store.run
    leavers = run(handover.leavers())
    if leavers and older_than:
        now = run(queries.now())
        leavers = [leaver for leaver in leavers if leaver.since < now - older_than]
    if not leavers:
        return 0
    with broker.connect(app) as connection:
        return _send(app, connection, leavers)


def _send(app: Any, connection: Any, leavers: list[handover.Leaver]) -> int:
    producer, attempt = Producer(connection, auto_declare=False), os.urandom(4).hex()
    declared = {
        name: _to_declare(app, connection, name) for name in {each.delivery.queue for each in leavers}
    }
    for ticket, _, delivery in leavers:
        message = _message(delivery)
        properties = message.properties | {"message_id": f"{RETURNED}{ticket}:{attempt}"}
        del properties["delivery_info"]
        # The broker would discard an expired message in silence. The header lets a worker report it.
        properties.pop("expiration", None)
        if not isinstance(properties["priority"], int):  # The name of one of the core's lanes.
            properties["priority"] = 0
        producer.publish(
            message.body,
            content_type=message.content_type,
            content_encoding=message.content_encoding,
            headers=message.headers,
            exchange="",
            routing_key=delivery.queue,
            declare=declared[delivery.queue],
            **properties,
        )
        app.native.store.run(handover.arrived([ticket]))
    return len(leavers)


def _to_declare(app: Any, connection: Any, name: str) -> list[Any]:
    """RabbitMQ drops a message for a queue that does not exist, and refuses to declare one differently."""
    if not broker.is_redis(app) and broker.size(connection, name) is not None:
        return []
    try:
        return [app.amqp.queues[name]]
    except KeyError:
        return [Queue(name)]
