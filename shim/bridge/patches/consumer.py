"""A Celery worker passes a message on to the core if its route says shim.

This serves producers that have never heard of shim, and those that send through an exchange.
"""

import functools
import logging
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from celery import bootsteps
from celery.worker import state
from celery.worker.consumer import Consumer
from celery.worker.control import Panel
from kombu.asynchronous.timer import Entry
from kombu.message import Message

from shim.bridge.patches.heartbeat import Housekeeper, count_endings
from shim.bridge.patches.turns import CeleryTurns
from shim.core.errors import BrokerError
from shim.interop import bindings, kombu_private, revoke
from shim.interop.backlog.mover import Incoming, Mover, Unreadable, from_kombu

_RETRY_AFTER = 1.0

log = logging.getLogger("shim.bridge")


class Forwarding(bootsteps.StartStopStep):  # type: ignore[misc]
    """It is ahead of the task's `Strategy`, so it also sees names that this worker does not have."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def __init__(self, consumer: Consumer, **options: Any) -> None:
        super().__init__(consumer, **options)
        self._consumer = consumer
        self._routes = consumer.app.shim_bridge.routes
        self._mover: Mover = consumer.app.shim_bridge.mover
        self._housekeeper = Housekeeper(consumer)
        self._turns = CeleryTurns(consumer)
        self._unsent: deque[tuple[Message, Incoming, str]] = deque()
        self._retry: Entry | None = None
        create_handler = consumer.create_task_handler
        consumer.create_task_handler = lambda *args, **kwargs: self._ahead_of(create_handler(*args, **kwargs))
        count_endings(consumer.app)
        _relay_revokes()

    def start(self, consumer: Consumer) -> None:
        self._housekeeper.start()
        self._turns.start()

    def stop(self, consumer: Consumer) -> None:
        """The connection is closing or lost, and the broker will deliver again what it had no word of."""
        self._unsent.clear()
        self._housekeeper.connection_ended()
        self._turns.connection_ended()
        if self._retry:
            self._retry.cancel()

    def shutdown(self, consumer: Consumer) -> None:
        self._housekeeper.leave()

    def _ahead_of(self, handle: Callable[[Message], None]) -> Callable[[Message], None]:
        def on_message(message: Message) -> None:
            try:
                if self._takes(message):
                    return
            except Unreadable:
                pass  # Celery reports it in its own way.
            handle(message)

        return on_message

    def _takes(self, message: Message) -> bool:
        incoming, queue = from_kombu(message), self._queue_of(message)
        headers = incoming.message.headers
        if queue is None or headers["id"] in state.revoked:
            return False
        if not incoming.returned and self._goes_to_shim(headers, queue):
            with suppress(BrokerError):  # This only checks that the core can hold it.
                self._mover.job(incoming.message, queue)
            self._unsent.append((message, incoming, queue))
            if len(self._unsent) == 1:
                self._forward()
            return True
        if self._is_repeat(message, incoming, queue):
            log.info("Dropping a second copy of %s[%s]", headers["task"], headers["id"])
            message.ack()
            return True
        return False

    def _goes_to_shim(self, headers: Mapping[str, object], queue: str) -> bool:
        table, app = self._routes.get(), self._consumer.app
        if not table.started:  # Redis is away or has lost the table, and Celery would discard a native call.
            return headers["task"] in app.native.tasks
        return bool(table.goes_to_shim(headers, queue))

    def _is_repeat(self, message: Message, incoming: Incoming, queue: str) -> bool:
        try:
            if incoming.returned and not self._mover.is_first_copy(*incoming.returned):
                return True
            # Its forwarder may have died before the acknowledgement, and the route may have changed since.
            return incoming.redelivered and self._mover.was_moved(incoming, queue)
        except BrokerError:
            return False  # Celery's side goes on without the core.

    def _forward(self) -> None:
        """Only the consumer's own loop calls this. Later messages rely on it to go on or try again."""
        try:
            while self._unsent:
                self._forward_first()
        except BrokerError as error:
            log.warning("%s Holding %d messages that are routed to shim.", error, len(self._unsent))
        finally:
            if self._unsent:
                self._retry = self._consumer.timer.call_after(_RETRY_AFTER, self._try_again)

    def _try_again(self) -> None:
        if self._consumer.hub:
            self._forward()
        else:  # As under gevent, the timer runs beside the consumer, and the two would take the same message.
            self._consumer.call_soon(self._forward)

    def _forward_first(self) -> None:
        message, incoming, queue = self._unsent[0]
        # After a failure the core may have it, so it can neither run here nor be enqueued blindly.
        self._unsent[0] = message, incoming._replace(maybe_moved=True), queue
        try:
            self._mover.move(incoming, queue)
        except Unreadable:
            self._unsent.popleft()
            message.requeue()
        else:
            self._unsent.popleft()
            message.ack()
            self._housekeeper.acknowledged(self._mover.mark(incoming, queue))

    def _queue_of(self, message: Message) -> str | None:
        came_by, task_consumer = message.delivery_info, self._consumer.task_consumer
        exchange, routing_key = came_by.get("exchange"), came_by.get("routing_key")
        if tag := came_by.get("consumer_tag"):
            tags = kombu_private.consumer_tags(task_consumer)
            names = [name for name in tags if tags[name] == tag]
        elif not exchange:
            names = [routing_key]
        else:  # Only AMQP gives a tag, so kombu itself has routed this message.
            bound = bindings.declared(task_consumer.queues, exchange)
            names = bindings.destinations(bound, routing_key, bindings.as_on_redis)
        return names[0] if len(names) == 1 else None


@functools.cache
def _relay_revokes() -> None:
    """A producer without the bridge revokes by broadcast, which only Celery's workers hear."""
    for command in revoke.COMMANDS:
        Panel.data[command] = _with_relay(command, Panel.data[command])


def _with_relay(command: str, obey: Callable[..., object]) -> Callable[..., object]:
    def relay(panel: Any, **arguments: Any) -> object:
        try:
            if hasattr(panel.app, "shim_bridge"):
                revoke.apply(panel.app, command, arguments, celery_hears=True)
        except BrokerError as error:
            log.error("%s A revoke did not reach shim's side.", error)
        return obey(panel, **arguments)

    return relay
