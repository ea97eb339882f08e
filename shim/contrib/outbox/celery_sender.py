"""The part of a Celery call's send that needs a server: its queues, its priority and its route."""

import itertools
import logging
import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from kombu import pools
from kombu.entity import Exchange, Queue
from kombu.messaging import Producer
from kombu.utils import json

from shim.bridge.ops import broker
from shim.contrib.outbox.marks import Postponed, mark_of
from shim.core.errors import BrokerError, PayloadError
from shim.core.interface.queue import App, Effect, StoredPut, transfer, transitions, unprotect
from shim.interop import held, messages, sqs_options
from shim.interop.backlog.mover import MARK_LIFE, RETURNED
from shim.interop.messages import Message
from shim.interop.priority import is_lane
from shim.interop.typed.guest import CeleryGuest

_TURN = 5.0
_Publication = tuple[str, Message, list[Queue]]
"""A call for Celery's broker: its ticket, its message and the queues that it declares."""

log = logging.getLogger("shim.outbox")


class CelerySender:
    def __init__(self, native: App) -> None:
        assert isinstance(native.guest, CeleryGuest)
        self._run = native.store.run
        self._app: Any = native.guest.app
        self._bridge = getattr(self._app, "shim_bridge", None)
        self._name = os.urandom(4).hex()
        self._is_broker_down = False

    def route(self, token: str, stored: Sequence[Effect], notes: Sequence[held.Note]) -> list[Effect]:
        """Do all that no script can do, and give the effects that are left for the core."""
        effects: list[Effect] = []
        for_broker: list[_Publication] = []
        repeated: set[str] = set()
        tickets = (f"{token}-{number}" for number in itertools.count())
        for send in unprotect(stored):
            ticketed = list(zip(send.effects, tickets, strict=False))
            if send.idempotency and self._run(transitions.first_ids(send.idempotency)):
                # A repeat only asks for the first job's ids. With no window, it cannot become the first.
                effects += send.idempotency._replace(window=0).protect(send.ids, ())
                repeated.update(send.ids)
                continue
            left = [each for effect, ticket in ticketed for each in self._place(effect, ticket, for_broker)]
            effects += send._replace(effects=left).protected()
        for_backend = [
            note
            for note in notes
            if note[0] != held.EVENT and not (note[0] == held.FORGET and note[2] in repeated)
        ]
        if (for_broker or for_backend) and not self._run(transfer.is_marked(mark_of(token))):
            if for_broker and self._is_broker_down:
                raise Postponed
            # No guard covers these, so senders take turns.
            if not self._run(transfer.claim_mark(f"{mark_of(token)}:turn", self._name, _TURN)):
                raise Postponed
            self._tell_backend(for_backend)
            for ticket, message, declared in for_broker:
                self._publish(ticket, message, declared)
        return effects

    def _place(self, effect: Effect, ticket: str, for_broker: list[_Publication]) -> list[Effect]:
        """Give what the core is to apply for one effect. A call for Celery's broker joins `for_broker`."""
        put = StoredPut.read(*effect.encode())
        if not put or put.head.kind != messages.KIND:
            return [effect]
        message, declared = self._read(put)
        queues = self._queues(ticket, put, message, declared)
        if queues is None:
            for_broker.append((ticket, message, declared))
            return []
        if len(queues) > 1:  # The copies of one call must not collapse into one job.
            put = put._replace(before="")
        priority = (self._bridge or self._app).priorities.offset(message.properties["priority"])
        return [
            put.placed(queue, priority, messages.pack(message, put.head.id, put.head.name, queue))
            for queue in queues
        ]

    def announce(self, notes: Sequence[held.Note]) -> None:
        try:
            for kind, *fields in notes:
                if kind == held.EVENT:
                    with self._app.events.default_dispatcher() as dispatcher:
                        dispatcher.send("task-sent", **json.loads(fields[0]))
        except Exception as error:  # The call has been sent, and must not be set aside for this.
            log.warning("A task-sent event was lost (%s)", type(error).__name__)

    def _read(self, put: StoredPut) -> tuple[Message, list[Queue]]:
        """The body stays as it is, so that nothing is unpickled here."""
        message = messages.unpack(put.payload, put.head.id, put.head.name, put.head.queue)
        if put.delay is not None and message.headers.get("eta"):
            message.headers["eta"] = _moved(message.headers["eta"], put.delay)
        if put.expires_in is not None and message.headers.get("expires"):
            message.headers["expires"] = _moved(message.headers["expires"], put.expires_in)
        known = self._app.amqp.queues
        declared = [
            known[name] if name in known else Queue(name, Exchange(exchange, kind), key)
            for name, exchange, kind, key in held.take_declared(message)
        ]
        return message, declared

    def _queues(
        self, ticket: str, put: StoredPut, message: Message, declared: list[Queue]
    ) -> list[str] | None:
        """None means Celery's broker."""
        came_by = message.properties["delivery_info"]
        exchange, routing_key = came_by["exchange"], came_by["routing_key"]
        if not self._bridge:
            from shim.compat._send.publish import targets

            return targets(self._app.amqp, exchange, routing_key, declared) if exchange else [routing_key]
        queue = broker.only_queue(self._app, exchange, routing_key)
        if put.head.barrier or put.waits_on:  # A standalone sender laid out this workflow for shim's workers.
            return [queue or put.head.queue]
        goes_to_shim = queue and self._bridge.routes.get().goes_to_shim(message.headers, queue)
        # An interrupted try may have published it before the route changed.
        if queue and goes_to_shim and not self._run(transfer.is_marked(mark_of(ticket))):
            return [queue]
        return None

    def _tell_backend(self, notes: Sequence[held.Note]) -> None:
        try:
            for kind, *fields in notes:
                if kind == held.FORGET:
                    self._app.tasks.get(fields[0], self._app).backend.forget(fields[1])
                elif self._bridge:
                    self._app.backend.set_chord_size(*fields)
        except Exception as error:  # Each backend has errors of its own for an outage.
            log.warning("The result backend failed (%s), so a call waits in the outbox", type(error).__name__)
            raise Postponed from error

    def _publish(self, ticket: str, message: Message, declared: list[Queue]) -> None:
        """Of the copies with one ticket, bridged workers run only the first that they meet."""
        app = self._app
        self._run(transfer.claim_mark(mark_of(ticket), "", MARK_LIFE))
        properties: dict[str, Any] = {**message.properties}
        properties["message_id"] = f"{RETURNED}{ticket}:{os.urandom(4).hex()}"
        properties |= properties.pop("delivery_info")
        # The broker would discard an expired message in silence. The header lets a worker report it.
        properties.pop("expiration", None)
        if is_lane(properties["priority"]):
            properties["priority"] = app.shim_bridge.priorities.number(properties["priority"])
        if properties["routing_key"].endswith(".fifo"):
            properties.setdefault(sqs_options.DEDUPLICATION_ID, ticket)

        def publish(producer: Producer) -> None:
            producer.publish(
                message.body,
                content_type=message.content_type,
                content_encoding=message.content_encoding,
                headers=message.headers,
                declare=declared,
                **properties,
            )

        try:
            connection = app.connection_for_write(transport_options={"confirm_publish": True})
            with pools.producers[connection].acquire(block=True) as producer:
                try:
                    return publish(producer)
                except Exception:
                    producer.connection.collect()
                    producer.revive(producer.connection)
                    raise
        except Exception:  # The pooled connection may only have been stale. A new one tells.
            pass
        refusal = None
        try:
            with broker.connect(app) as connection:
                try:
                    publish(Producer(connection, auto_declare=False))
                except connection.recoverable_connection_errors:
                    raise
                except Exception as error:
                    refusal = error
        except BrokerError as error:
            log.warning("%s Its calls wait in the outbox.", error)
            self._is_broker_down = True
            raise Postponed from error
        if refusal:
            raise PayloadError(f"Celery's broker refused the call: {type(refusal).__name__}: {refusal}")


def _moved(header: str | None, seconds: float) -> str:
    """The time so long from now, in the header's own zone."""
    zone = messages.moment(header).tzinfo if header else UTC
    return (datetime.now(UTC) + timedelta(seconds=seconds)).astimezone(zone).isoformat()
