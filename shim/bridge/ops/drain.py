"""Moves what waits in Celery's queues to the core, whatever its route. It needs kombu, and not Celery."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Protocol

from kombu.connection import Connection
from kombu.message import Message as KombuMessage

from shim.bridge.ops import broker
from shim.interop import bindings, durability
from shim.interop.backlog import sqs
from shim.interop.backlog.mover import Incoming, Mover, Prepared, Unreadable, from_kombu, from_sqs
from shim.interop.backlog.redis_lists import BATCH, CeleryLists
from shim.interop.backlog.turns import Batches, in_turn
from shim.interop.messages import Message
from shim.interop.protocols import CeleryApp

Wanted = Callable[[Mapping[str, object]], bool]
"""It is given a call's headers."""

_DELAY_LEVELS = 28
_LOOK_FOR_QUEUES_EVERY = 3.0

log = logging.getLogger("shim.handover")


class Drain(Protocol):
    held: int
    """How many messages were out of reach at the last look, such as those that Celery's workers hold."""

    def batches(self) -> Iterator[tuple[str, Counter[str]]]:
        """It runs until the queues are empty. Each batch counts `moved`, `repeated` and `unreadable`."""

    def close(self) -> None: ...


def open_drain(app: CeleryApp, queues: Sequence[str], take_held: bool) -> Drain:
    durability.require(app)
    if broker.is_redis(app):
        return RedisDrain(app, queues, take_held)
    return SqsDrain(app, queues) if sqs.is_sqs(app) else KombuDrain(app, queues)


class RedisDrain:
    held = 0

    def __init__(self, app: CeleryApp, queues: Sequence[str], take_held: bool) -> None:
        self._lists, self._queues, self._take_held = CeleryLists(app), queues, take_held

    def batches(self) -> Iterator[tuple[str, Counter[str]]]:
        if not self._lists.has_any(self._queues):
            self.held = 0
            return
        self.held = self._lists.recover(self._queues, self._take_held)
        yield from self._lists.batches(self._queues)

    def close(self) -> None:
        pass


class SqsDrain:
    """What a worker holds, ETAs included, returns when it stops, or else after the visibility timeout."""

    held = 0

    def __init__(self, app: CeleryApp, queues: Sequence[str], is_wanted: Wanted | None = None) -> None:
        self._names, self._mover, self._is_wanted = queues, Mover(app), is_wanted
        self._left: dict[str, tuple[sqs.SqsQueue, sqs.Received]] = {}
        self._connection = app.connection_for_write()
        self._existing: dict[str, sqs.SqsQueue] = {}
        self._look_at = 0.0
        self._unreadable: set[str] = set()

    def batches(self) -> Iterator[tuple[str, Counter[str]]]:
        sources = self._sources()
        # An empty queue takes a second to answer, so all are asked at once.
        with ThreadPoolExecutor(max(len(sources), 1)) as pool:

            def take(names: Sequence[str]) -> Batches:
                replies = pool.map(sqs.SqsQueue.receive, [sources[name] for name in names])
                # All are taken before any is reported, so that a caller who stops leaves none hidden.
                return {name: self._take(name, reply) for name, reply in zip(names, replies, strict=True)}

            yield from in_turn(list(sources), take, _LOOK_FOR_QUEUES_EVERY)
        self.held = sum(queue.size().hidden for queue in self._existing.values())

    def _sources(self) -> dict[str, sqs.SqsQueue]:
        if time.monotonic() >= self._look_at:
            queues = sqs.SqsQueues(self._connection)
            for name in self._names:
                if name not in self._existing and (found := queues.find(name)):
                    found.size()  # This makes its client, which kombu cannot do from several threads.
                    self._existing[name] = found
            self._look_at = time.monotonic() + _LOOK_FOR_QUEUES_EVERY
        return dict(self._existing)

    def _take(self, name: str, messages: list[sqs.Received]) -> Counter[str]:
        queue, counts = self._existing[name], Counter[str]()
        moved, readable, unreadable = [], [], []
        for message in messages:
            try:
                incoming = from_sqs(message)
                if self._is_wanted and not self._is_wanted(incoming.message.headers):
                    if message["MessageId"] not in self._left:  # A long search outlasts its lease.
                        counts["left"] += 1
                    self._left[message["MessageId"]] = queue, message
                    continue
                readable.append(self._mover.prepare(incoming, name))
            except Unreadable as error:
                unreadable.append(message)
                if message["MessageId"] not in self._unreadable:
                    self._unreadable.add(message["MessageId"])
                    log.error("The message %s stays in the queue %s: %s", message["MessageId"], name, error)
                    counts["unreadable"] += 1
            else:
                moved.append(message)
        if moved:
            counts += self._mover.take(readable)
            queue.delete(moved)
            self._mover.acknowledged([each.mark for each in readable])
        if queue.is_fifo and counts:  # While one is hidden, SQS gives out no more of its group.
            for message in unreadable:
                queue.release(message)
        return counts

    def close(self) -> None:
        with self._connection:
            for queue, message in self._left.values():
                queue.release(message)


class KombuDrain:
    """It is for RabbitMQ. What a worker holds, ETAs included, returns to its queue when it stops or dies."""

    held = 0

    def __init__(self, app: CeleryApp, queues: Sequence[str], is_wanted: Wanted | None = None) -> None:
        self._app, self._queues, self._mover, self._is_wanted = app, queues, Mover(app), is_wanted
        self._stack = ExitStack()
        self._connection: Connection | None = None
        self._existing: list[str] = []
        self._look_at = 0.0

    def batches(self) -> Iterator[tuple[str, Counter[str]]]:
        try:
            if self._connection is None:
                self._connection = self._stack.enter_context(broker.connect(self._app))
            connection = self._connection
            sources = self._sources(connection)
            yield from in_turn(sources, lambda asked: {name: self._take(connection, name) for name in asked})
        except Exception as error:
            self._connection, self._existing, self._look_at = None, [], 0.0
            self._stack.__exit__(type(error), error, error.__traceback__)
            raise

    def _sources(self, connection: Connection) -> list[str]:
        """The queues that exist. RabbitMQ logs each question about a missing one, so those are few."""
        # A search leaves the delay queues alone, since they hold other queues' calls too.
        with_delays = connection.transport.driver_type == "amqp" and not self._is_wanted
        if with_delays and not self._look_at and broker.size(connection, "celery_delayed_0") is not None:
            # With quorum queues, a message with an ETA waits in the broker, passing down through these.
            self._existing += [f"celery_delayed_{level}" for level in reversed(range(_DELAY_LEVELS))]
        if time.monotonic() >= self._look_at:
            unseen = [name for name in self._queues if name not in self._existing]
            self._existing += [name for name in unseen if broker.size(connection, name) is not None]
            self._look_at = time.monotonic() + _LOOK_FOR_QUEUES_EVERY
        return list(self._existing)

    def _take(self, connection: Connection, source: str) -> Counter[str]:
        channel = connection.default_channel
        counts: Counter[str] = Counter()
        messages: list[KombuMessage] = []
        readable: list[Prepared] = []
        while len(messages) + counts.total() < BATCH and (raw := channel.basic_get(source, no_ack=False)):
            message = channel.message_to_python(raw)
            try:
                incoming = from_kombu(message)
                if self._is_wanted and not self._is_wanted(incoming.message.headers):
                    counts["left"] += 1  # It returns to its place when this ends.
                    continue
                readable += self._prepare(incoming, source)
            except Unreadable as error:  # It is not acknowledged, so it returns when this ends.
                log.error("A message stays in the queue %s: %s", source, error)
                counts["unreadable"] += 1
            else:
                messages.append(message)
        if messages:
            counts += self._mover.take(readable)
            for message in messages:
                message.ack()
            channel.queue_declare(source, passive=True)  # Its reply shows that the acknowledgements arrived.
            self._mover.acknowledged([each.mark for each in readable])
        return counts

    def _prepare(self, incoming: Incoming, source: str) -> list[Prepared]:
        prepared = []
        for queue in [source] if source in self._queues else self._destinations(incoming.message):
            if queue != source:  # A retry must not go through the delay exchanges again.
                incoming.message.properties["delivery_info"] = {"exchange": "", "routing_key": queue}
            prepared.append(self._mover.prepare(incoming, queue))
        return prepared

    def _destinations(self, message: Message) -> list[str]:
        """A delayed message's routing key has a digit for each level, and then its own words.

        It has lost the name of its exchange, so it goes by the bindings to any topic exchange.
        """
        routing_key = message.properties["delivery_info"]["routing_key"].split(".", _DELAY_LEVELS)[-1]
        drained = (queue for queue in self._app.amqp.queues.values() if queue.name in self._queues)
        bound = [each for each in bindings.declared(drained) if each.exchange_type == "topic"]
        if queues := bindings.destinations(bound, routing_key, bindings.as_on_rabbitmq):
            return queues
        raise Unreadable(f"Its routing key, {routing_key}, leads to none of the drained queues.")

    def close(self) -> None:
        self._stack.close()
