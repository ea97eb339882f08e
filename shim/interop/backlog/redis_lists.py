"""Celery's queues on a Redis broker, and how their messages are taken from it.

A message moves to a holding list in one step, so no Celery worker gets it too. It leaves that list once the
core has it, and whoever comes next finishes what an interrupted taker left there.
"""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from shim.core.interface.queue import Store
from shim.core.interface.redis import ForeignKeys, Shards
from shim.interop import bindings, redis_url
from shim.interop.backlog import list_scripts, live_workers
from shim.interop.backlog.mover import Mover, Unreadable, from_redis
from shim.interop.backlog.turns import in_turn
from shim.interop.bindings import Binding

if TYPE_CHECKING:
    from shim.interop.protocols import CeleryApp

BATCH = 100

_PAGE = 1000

log = logging.getLogger("shim.handover")


class Held(NamedTuple):
    """A message that a Celery worker took and has not acknowledged, such as one with an ETA."""

    tag: bytes
    queue: str | None
    message: dict[str, object]


class _Source(NamedTuple):
    """Keys that one script may name together."""

    holding: str
    lists: list[str]
    """They feed the holding list, and are in the order of their priority."""


class CeleryLists:
    def __init__(self, app: "CeleryApp") -> None:
        self._app = app
        self._mover = Mover(app)
        address = redis_url.broker_address(app.conf)
        self._db = address.db
        queue = app.native.store
        is_the_queues = address.is_same_database(queue.address) and address.is_same_login(queue.address)
        self._shards = Shards(queue if is_the_queues else Store(address))
        self._redis = ForeignKeys(self._shards.run)
        self._options = dict(app.conf.broker_transport_options or {})
        self._prefix: str = self._options.get("global_keyprefix") or ""
        self._separator: str = self._options.get("sep", "\x06\x16")
        self._unacked: str = self._prefix + self._options.get("unacked_key", "unacked")
        self._index: str = self._prefix + self._options.get("unacked_index_key", "unacked_index")

    def _sources(self, queue: str) -> list[_Source]:
        """A queue has one source, unless Redis is sharded and the lists share no hash tag."""
        steps = self._options.get("priority_steps") or (0, 3, 6, 9)
        lists = [self._prefix + (f"{queue}{self._separator}{step}" if int(step) else queue) for step in steps]
        holding = self._holding_list(queue)
        if self._shards.together(holding, *lists):
            return [_Source(holding, lists)]
        return [_Source(holding, []), *(_Source(self._holding_list(f"{{{key}}}"), [key]) for key in lists)]

    def _keys(self, *queues: str) -> list[str]:
        sources = (source for queue in queues for source in self._sources(queue))
        return [key for source in sources for key in (source.holding, *source.lists)]

    def _holding_list(self, name: str) -> str:
        return f"{self._prefix}shim-taking:{name}"

    def unreadable_list(self, queue: str) -> str:
        return f"{self._prefix}shim-unreadable:{queue}"

    def is_sharded(self) -> bool:
        return self._shards.is_sharded()

    def has_any(self, queues: Iterable[str]) -> bool:
        """It takes one round trip, since an idle worker keeps asking."""
        return bool(self._shards.count_existing([self._unacked, *self._keys(*queues)]))

    def size(self, queue: str) -> int:
        return sum(map(self._redis.list_length, filter(self._redis.is_list, self._keys(queue))))

    def peek(self, queue: str, most: int) -> Iterator[bytes]:
        for key in filter(self._redis.is_list, self._keys(queue)):
            for start in range(0, most, _PAGE):
                page = self._redis.list_range(key, start, min(_PAGE, most - start))
                yield from page
                if len(page) < _PAGE:
                    break

    def take(self, queue: str) -> Counter[str]:
        """Move one batch to the core. The counts are `moved`, `repeated` and `unreadable`, or none."""
        batches = (self._take_from(source, queue) for source in self._sources(queue))
        return next(filter(None, batches), Counter())

    def batches(self, queues: Sequence[str]) -> Iterator[tuple[str, Counter[str]]]:
        """Take from the queues in turn, until they are empty."""
        return in_turn(queues, lambda asked: {queue: self.take(queue) for queue in asked})

    def take_some(self, queue: str, is_wanted: Callable[[Mapping[str, object]], bool]) -> Counter[str]:
        """Move every call whose headers are wanted. The other messages stay, and are counted as `left`."""
        counts: Counter[str] = Counter()
        for holding, lists in self._sources(queue):
            while batch := self._take_from(_Source(holding, []), queue):
                counts += batch
            for key in filter(self._redis.is_list, lists):
                left = 0
                while page := self._redis.list_range(key, -left - BATCH, BATCH):
                    if wanted := [stored for stored in reversed(page) if _is_call(stored, is_wanted)]:
                        list_scripts.pick(self._redis, holding, key, wanted)
                        counts += self._take_from(_Source(holding, []), queue)
                    left += len(page) - len(wanted)
                counts["left"] += left
        return counts

    def _take_from(self, source: _Source, queue: str) -> Counter[str]:
        counts: Counter[str] = Counter()
        readable = []
        batch = list_scripts.take(self._redis, source.holding, source.lists, BATCH)
        for stored in batch:
            try:
                incoming = from_redis(stored)._replace(maybe_moved=True)
                readable.append(self._mover.prepare(incoming, queue))
            except Unreadable as error:
                unreadable = self.unreadable_list(queue)
                log.error("A message of the queue %s is set aside in %s: %s", queue, unreadable, error)
                counts["unreadable"] += 1
                list_scripts.set_aside(self._redis, unreadable, stored)
        if batch:
            counts += self._mover.take(readable)
            list_scripts.remove(self._redis, source.holding, batch)
            self._mover.acknowledged([each.mark for each in readable])
        return counts

    def purge(self, queues: Collection[str]) -> int:
        """Discard and count all that a worker would take in, with what dead Celery workers held."""
        if self.may_recover():
            self.recover(queues)
        sources = (source for queue in queues for source in self._sources(queue))
        return sum(list_scripts.purge(self._redis, [source.holding, *source.lists]) for source in sources)

    def held(self) -> Iterator[Held]:
        bindings_of = cache(self._stored_bindings)
        for tag, entry in self._redis.hash_items(self._unacked):
            try:
                message, exchange, routing_key = json.loads(entry)
                yield Held(tag, _only_queue(exchange, routing_key, bindings_of), dict(message))
            except (ValueError, TypeError):
                continue

    def _stored_bindings(self, exchange: str) -> list[Binding]:
        """kombu does not store an exchange's type, but only a topic's bindings have a pattern."""
        stored = self._redis.set_members(f"{self._prefix}_kombu.binding.{exchange}")
        rows = (row.decode().split(self._separator) for row in stored)
        return [
            Binding(queue, exchange, "topic" if pattern else "direct", key) for key, pattern, queue in rows
        ]

    def recover(self, queues: Collection[str], regardless: bool = False) -> int:
        """Put what dead Celery workers held in line to be taken, and count what live ones may still hold.

        Redis does not say which worker holds a message, so nothing is touched while any could be running it.
        """
        if not self._redis.exists(self._unacked):
            return 0
        listening = not regardless and self._has_listener()
        connected = not (regardless or listening) and live_workers.has_consumer(
            self._redis, self._db, self._unacked
        )
        left = 0
        for tag, queue, message in self.held():
            if queue is None or queue not in queues:
                continue
            if listening or (connected and not self._is_overdue(tag)):
                left += 1
            else:
                self._hold(self._holding_list(queue), tag, json.dumps(message))
        return left

    def has_worker(self) -> bool:
        """Whether a Celery worker of any queue may be connected."""
        return self._has_listener() or live_workers.has_consumer(self._redis, self._db, self._unacked)

    def may_recover(self) -> bool:
        return self._redis.exists(self._unacked) and not self._has_listener()

    def _is_overdue(self, tag: bytes) -> bool:
        """Past the visibility timeout, Celery itself would deliver the message again."""
        taken_at = self._redis.score(self._index, tag)
        timeout = float(self._options.get("visibility_timeout") or 3600)
        return taken_at is not None and taken_at <= time.time() - timeout

    def _hold(self, holding: str, tag: bytes, message: str) -> None:
        redis, unacked, index = self._redis, self._unacked, self._index
        if self._shards.together(unacked, index, holding):
            list_scripts.recover(
                redis, unacked=unacked, index=index, holding=holding, tag=tag, message=message
            )
        else:  # If this is cut short and repeated, the message's mark drops the second copy.
            redis.list_append(holding, message)
            redis.hash_delete(unacked, tag)
            redis.remove_scored(index, tag)

    def _has_listener(self) -> bool:
        prefix = self._options.get("fanout_prefix", True)
        prefix = (prefix if isinstance(prefix, str) else "/{db}.") if prefix else ""
        exchange = self._app.conf.control_exchange or "celery"
        channel = f"{self._prefix}{prefix.format(db=self._db)}{exchange}.pidbox"
        # A Cluster's node counts only its own subscribers, and Celery's workers are on that of their keys.
        return live_workers.has_listener(self._redis, channel, beside=self._unacked)


def _is_call(stored: bytes, is_wanted: Callable[[Mapping[str, object]], bool]) -> bool:
    try:
        return is_wanted(from_redis(stored).message.headers)
    except Unreadable:
        return False


def _only_queue(exchange: str, routing_key: str, bindings_of: Callable[[str], list[Binding]]) -> str | None:
    if not exchange:
        return routing_key
    queues = bindings.destinations(bindings_of(exchange), routing_key, bindings.as_on_redis)
    return queues[0] if len(queues) == 1 else None
