"""Which queues an exchange and a routing key lead to.

Brokers disagree about topics. To RabbitMQ, `*` is one word and `#` is any number, even none. On Redis kombu
does the matching: its `#` needs the dots around it, and in its older releases `*` spans several words.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from kombu.entity import Queue

from shim.core.interface.queue import Steps, tables

TopicRule = Callable[[str, str], bool]
"""It is given a binding's key and a routing key, and says whether they match."""

_TABLE = "bindings"
_BROADCAST = "bcast."
PRIVATE_QUEUES = (f"{_BROADCAST}*", "*.dq2")
"""Each queue for a broadcast or for `worker_direct` is one worker's own, so no pattern matches it."""
_WILDCARDS = {"*": r"\.[^.]*", "#": r"(\..*)?"}


class Binding(NamedTuple):
    queue: str
    exchange: str
    exchange_type: str
    key: str

    @property
    def is_implied(self) -> bool:
        """Whether it is the binding that a queue gets when it is made from its name alone."""
        return not self.exchange or (
            self.exchange_type == "direct" and self.exchange == self.key == self.queue
        )

    def matches(self, routing_key: str, topics: TopicRule) -> bool:
        if self.exchange_type == "topic":
            return topics(self.key, routing_key)
        return self.exchange_type == "fanout" or self.key == routing_key


def as_on_rabbitmq(key: str, routing_key: str) -> bool:
    words = (_WILDCARDS.get(word) or re.escape(f".{word}") for word in key.split("."))
    return re.fullmatch("".join(words), f".{routing_key}") is not None


def as_on_redis(key: str, routing_key: str) -> bool:
    from kombu.transport.virtual.exchange import TopicExchange

    return re.match(TopicExchange(None).key_to_pattern(key), routing_key) is not None


def declared(queues: Iterable[Queue], exchange: str | None = None) -> list[Binding]:
    """What declaring these queues binds, to one exchange or to any. A queue may have several bindings."""
    return [
        Binding(queue.name, bound.exchange.name, bound.exchange.type, bound.routing_key or "")
        for queue in list(queues)  # Another thread's send may add a queue meanwhile.
        for bound in (queue, *queue.bindings)
        if bound.exchange is not None and exchange in (None, bound.exchange.name)
    ]


def share(queues: Iterable[Queue]) -> Steps[None]:
    """Store what a worker's queues are bound to, as a broker would, for senders that do not declare them."""
    by_exchange: dict[str, dict[str, list[tuple[str, str]]]] = {}
    for each in declared(queues):
        if not each.is_implied and not is_broadcast(each.queue):
            bound = by_exchange.setdefault(each.exchange, {})
            bound.setdefault(each.queue, []).append((each.exchange_type, each.key))
    for exchange, bound in by_exchange.items():
        yield from tables.write(f"{_TABLE}:{exchange}", {name: json.dumps(bound[name]) for name in bound})


def shared(exchange: str) -> Steps[list[Binding]]:
    stored = yield from tables.read(f"{_TABLE}:{exchange}")
    return [
        Binding(queue, exchange, exchange_type, key)
        for queue in sorted(stored)
        for exchange_type, key in json.loads(stored[queue])
    ]


def destinations(bindings: Iterable[Binding], routing_key: str, topics: TopicRule) -> list[str]:
    """A queue gets one copy, however many of its bindings match."""
    return list(dict.fromkeys(each.queue for each in bindings if each.matches(routing_key, topics)))


def is_broadcast(queue: str) -> bool:
    """Each worker has a queue of its own for a kombu `Broadcast`, and the queue ends with the worker."""
    return queue.startswith(_BROADCAST)


def broadcast_prefix(exchange: str) -> str:
    """Senders find the workers' queues for a broadcast by this start of their names."""
    return f"{_BROADCAST}{exchange}."
