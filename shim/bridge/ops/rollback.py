"""Rolling back: waiting and scheduled jobs go from the core to Celery's broker.

A job is released from the core, published, and only then forgotten. If that is interrupted, the next try
publishes it again under the same ticket, and Celery's workers run only the first copy that they meet.
"""

import math
import os
import time
from typing import Any, NamedTuple

from kombu.connection import Connection
from kombu.entity import Queue
from kombu.exceptions import ContentDisallowed, DecodeError
from kombu.messaging import Producer
from kombu.serialization import prepare_accept_content
from kombu.utils import json

from shim.bridge.ops import broker, presence, routes
from shim.core.interface.queue import BATCH, Close, Delivery, Fate, queries, transfer, transitions
from shim.interop import long_chains, messages, replays, sqs_options
from shim.interop.backlog import sqs
from shim.interop.backlog.mover import RETURNED
from shim.interop.protocols import CeleryApp

_SQS_LARGEST_MESSAGE = 256 * 1024  # A queue that does not exist yet will take at least this.
_SQS_ENVELOPE = 512  # This is more than the fields that kombu and `_send` add.


class _Candidate(NamedTuple):
    key: bytes
    queue: str
    size: int


def take_back(app: CeleryApp, pattern: str) -> tuple[int, int]:
    """Return the pattern's jobs that are now routed to Celery. Count those that went, and that cannot."""
    store = app.native.store
    table = store.run(routes.read())
    waiting, stuck = [], 0
    for delivery, running, place in presence.jobs(store, payloads=True):
        if routes.matches(pattern, delivery.name) and belongs_to_celery(delivery, table):
            if running or delivery.fate is not Fate.FRESH or delivery.member_of:
                stuck += 1
                continue
            try:
                job = _Candidate(delivery.key, delivery.queue, _json_size(_whole_message(app, delivery)))
            except (long_chains.StepsLost, ContentDisallowed, DecodeError):
                stuck += 1
            else:
                waiting.append((not place, place or delivery.due, job))
    returned = finish_interrupted(app)
    if waiting:
        with broker.connect(app) as connection:  # Nothing may leave for a broker that is down.
            jobs = [job for *_, job in sorted(waiting)]
            keys = [job.key for job in (_fit_for_sqs(connection, jobs) if sqs.is_sqs(app) else jobs)]
            stuck += len(jobs) - len(keys)
            for start in range(0, len(keys), BATCH):
                store.run(transfer.export_jobs(keys[start : start + BATCH]))
                returned += _send(app, connection, store.run(transfer.exports()))
    return returned, stuck


def _json_size(message: messages.Message) -> int:
    """The bytes of kombu's JSON for it, with the body in base64."""
    return len(json.dumps([message.headers, message.properties])) + len(message.body) * 4 // 3


def _fit_for_sqs(connection: Connection, jobs: list[_Candidate]) -> list[_Candidate]:
    """A job that SQS would refuse must not be released, as it would then be on neither side."""
    queues, room = sqs.SqsQueues(connection), {}
    for name in {job.queue for job in jobs}:
        if found := queues.find(name):
            room[name] = found.largest_message()
        else:
            room[name] = 0 if queues.are_predefined else _SQS_LARGEST_MESSAGE
    growth = 4 / 3 if queues.encodes_twice else 1
    return [job for job in jobs if (job.size + _SQS_ENVELOPE) * growth <= room[job.queue]]


def belongs_to_celery(delivery: Delivery, table: routes.Routes) -> bool:
    if delivery.kind != messages.KIND or table.share(delivery.name).percent == 100:
        return False
    try:
        return not table.goes_to_shim(_message(delivery).headers, delivery.queue)
    except DecodeError:
        return False


def _message(delivery: Delivery) -> messages.Message:
    return messages.unpack(delivery.payload, delivery.id, delivery.name, delivery.queue)


def _whole_message(app: CeleryApp, delivery: Delivery) -> messages.Message:
    """A step of a long chain takes the stored steps with it."""
    if not delivery.waits_on:
        return _message(delivery)
    accept = prepare_accept_content(app.conf.accept_content)
    return app.native.store.run(long_chains.completed_message(_message(delivery), accept))


def finish_interrupted(app: CeleryApp, older_than: float = 0.0) -> int:
    """Finish what an interrupted rollback had released."""
    run = app.native.store.run
    exports = run(transfer.exports())
    if exports and older_than:
        now = run(queries.now())
        exports = [export for export in exports if export.since < now - older_than]
    if not exports:
        return 0
    with broker.connect(app) as connection:
        return _send(app, connection, exports)


def _send(app: CeleryApp, connection: Connection, exports: list[transfer.Export]) -> int:
    producer, attempt = Producer(connection, auto_declare=False), os.urandom(4).hex()
    declared = {
        name: _to_declare(app, connection, name) for name in {each.delivery.queue for each in exports}
    }
    for ticket, _, delivery in exports:
        try:
            message = _whole_message(app, delivery)
        except long_chains.StepsLost:  # An earlier try published it, and was interrupted after removing them.
            app.native.store.run(transfer.confirm_exports([ticket]))
            continue
        headers = {**message.headers, **replays.fresh_headers(message.headers, delivery)}
        properties: dict[str, Any] = {**message.properties, "message_id": f"{RETURNED}{ticket}:{attempt}"}
        del properties["delivery_info"]
        # The broker would discard an expired message in silence. The header lets a worker report it.
        properties.pop("expiration", None)
        if not isinstance(properties["priority"], int):  # It names one of the core's lanes.
            properties["priority"] = 0
        # A FIFO queue would drop it in silence if it had seen the caller's own id in the last five minutes.
        if sqs_options.DEDUPLICATION_ID in properties:
            properties[sqs_options.DEDUPLICATION_ID] = os.urandom(16).hex()
        if delay := sqs_options.delay(properties, delivery.queue):  # Only what is left of the delay applies.
            left = min(delay, max(math.ceil(delivery.due - time.time()), 0))
            properties |= dict.fromkeys(sqs_options.DELAYS, left)
        producer.publish(
            message.body,
            content_type=message.content_type,
            content_encoding=message.content_encoding,
            headers=headers,
            exchange="",
            routing_key=delivery.queue,
            declare=declared[delivery.queue],
            **properties,
        )
        if delivery.waits_on:
            app.native.store.run(transitions.enqueue([Close(delivery.waits_on)]))
        app.native.store.run(transfer.confirm_exports([ticket]))
    return len(exports)


def _to_declare(app: CeleryApp, connection: Connection, name: str) -> list[Queue]:
    """RabbitMQ drops a message for a queue that does not exist, and refuses to declare one differently."""
    if not broker.is_redis(app) and broker.size(connection, name) is not None:
        return []
    try:
        return [app.amqp.queues[name]]
    except KeyError:
        return [Queue(name)]
