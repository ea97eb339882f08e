"""Celery's broker, through kombu alone."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from kombu.connection import Connection
from kombu.exceptions import OperationalError

from shim.core.errors import BrokerError, ConfigError
from shim.interop import bindings, redis_url
from shim.interop.backlog import sqs
from shim.interop.protocols import CeleryApp

log = logging.getLogger("shim.bridge")


def is_redis(app: CeleryApp) -> bool:
    return redis_url.is_redis(redis_url.broker_url(app.conf))


@contextmanager
def connect(app: CeleryApp) -> Iterator[Connection]:
    """A connection whose publishes are confirmed, and whose failures are `BrokerError`."""
    if not redis_url.broker_url(app.conf):
        raise ConfigError("broker_url is not set, so Celery's broker is unknown. Set it, or pass -b URL.")
    own_errors = sqs.broker_errors() if sqs.is_sqs(app) else nullcontext()
    with own_errors, app.connection_for_write(transport_options={"confirm_publish": True}) as broker:
        try:
            yield broker.ensure_connection(max_retries=1, interval_start=0.2)
        except BrokerError:
            raise
        except (OperationalError, *broker.connection_errors, *broker.channel_errors) as error:
            raise BrokerError(f"Celery's broker at {broker.as_uri()} failed: {error}") from error


def size(broker: Connection, queue: str) -> int | None:
    """How many messages wait, or None if there is no such queue. Only SQS counts those that workers hold."""
    if broker.transport.driver_type == "sqs":
        found = sqs.SqsQueues(broker).find(queue)
        return sum(found.size()) if found else None
    shown = backlog(broker, queue)
    return shown.waiting if shown else None


class Backlog(NamedTuple):
    waiting: int
    has_consumer: bool
    """Whether the broker shows a sign of one. On Redis, a worker of any queue counts."""


def backlog(broker: Connection, queue: str) -> Backlog | None:
    """It is None if there is no such queue."""
    if broker.transport.driver_type == "sqs":
        if not (found := sqs.SqsQueues(broker).find(queue)):
            return None
        waiting, hidden = found.size()
        return Backlog(waiting, bool(hidden))
    with broker.channel() as channel:
        try:
            declared = channel.queue_declare(queue, passive=True)
        except broker.channel_errors as error:
            if str(getattr(error, "reply_code", None)) != "404":
                raise
            return None
    return Backlog(int(declared.message_count), bool(declared.consumer_count))


def only_queue(app: CeleryApp, exchange: str, routing_key: str) -> str | None:
    """The one queue that a call is for. Any other call must go through the broker, which knows its queues."""
    if not exchange:
        return routing_key
    bound = bindings.declared(app.amqp.queues.values(), exchange)
    if any(each.exchange_type != "direct" for each in bound):
        return None
    queues = bindings.destinations(bound, routing_key, bindings.as_on_rabbitmq)
    return queues[0] if len(queues) == 1 else None


def declare_bound_queues(app: CeleryApp, names: Collection[str]) -> None:
    """Declare those that take calls through an exchange of the broker's, as a Celery worker would have.

    The broker drops a call for a queue that nobody has bound, and a sender declares only the queue it names.
    """
    known = app.amqp.queues
    bound = bindings.declared(known.values())
    needed = {each.queue for each in bound if not each.is_implied}
    queues = [known[name] for name in names if name in needed]
    try:
        if queues and not sqs.is_sqs(app):  # There kombu keeps bindings in each process's memory.
            with connect(app) as connection:
                for queue in queues:
                    queue.bind(connection.default_channel).declare()
    except (BrokerError, ConfigError) as error:  # The worker's own queue is elsewhere, so it can still start.
        log.warning("%s Calls through an exchange reach only the queues that are bound there already.", error)
