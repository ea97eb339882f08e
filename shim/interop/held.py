"""A send that is held for the outbox. It must reach no server, and leave no trace if it is rolled back.

So its messages keep their address unresolved, and what Celery does around a send becomes notes.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from kombu.entity import Queue
from kombu.utils import json

from shim.core.interface.queue import Effect
from shim.interop.messages import Message

Note = Sequence[Any]

FORGET = "forget"
"""A task's name and an id, whose earlier result must go first."""
CHORD_SIZE = "chord_size"
"""A group's id and size, which Celery's result backend must know first."""
EVENT = "event"
"""The fields of a `task-sent` event, as JSON."""

_DECLARED = "shim_declared"


class Held(NamedTuple):
    effects: list[Effect]
    notes: list[Note]

    def note_event(self, fields: Mapping[str, Any]) -> None:
        self.notes.append((EVENT, json.dumps(fields)))


current: ContextVar[Held | None] = ContextVar("shim.held", default=None)
preparations: list[Callable[[], object]] = []
"""Each is called before a send is held."""


def keep_declared(message: Message, entities: Iterable[object]) -> None:
    """The sweeper's app may not know a queue that the caller declared in passing."""
    message.properties[_DECLARED] = [  # type: ignore[literal-required]
        (queue.name, *_exchange_of(queue), queue.routing_key)
        for queue in entities
        if isinstance(queue, Queue)
    ]


def take_declared(message: Message) -> list[tuple[str, str, str, str]]:
    """Each queue's name, exchange, type of exchange and routing key."""
    declared: list[tuple[str, str, str, str]] = message.properties.pop(_DECLARED, [])  # type: ignore[misc]
    return declared


def _exchange_of(queue: Queue) -> tuple[str, str]:
    return (queue.exchange.name, queue.exchange.type) if queue.exchange else ("", "direct")
