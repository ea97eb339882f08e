"""Celery's queues on a Redis broker, and how their messages are taken from it.

A message moves to a holding list in one step, so no Celery worker gets it too. It leaves that list once the
core has it, and whoever comes next finishes what an interrupted taker left there.
"""

import json
import logging
import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from shim.compat.handover.messages import Mover, Unreadable, from_redis
from shim.compat.translate import connection
from shim.core.errors import BrokerError
from shim.core.store import Argument, Store, command

BATCH = 100

# KEYS: the holding list, then the queue's lists in the order of their priority.
_TAKE = """
local room = tonumber(ARGV[1]) - redis.call('LLEN', KEYS[1])
for at = 2, #KEYS do
  while room > 0 and redis.call('TYPE', KEYS[at]).ok == 'list' do
    redis.call('LMOVE', KEYS[at], KEYS[1], 'RIGHT', 'RIGHT')
    room = room - 1
  end
end
return redis.call('LRANGE', KEYS[1], 0, ARGV[1] - 1)
"""
# KEYS: the holding list, the list for unreadable messages. ARGV: how many were moved, those, then the rest.
_LET_GO = """
for at = 2, #ARGV do
  if redis.call('LREM', KEYS[1], 1, ARGV[at]) == 1 and at > ARGV[1] + 1 then
    redis.call('LPUSH', KEYS[2], ARGV[at])
  end
end
"""
# KEYS: the hash and index of unacknowledged messages, the holding list. ARGV: the tag, the message.
_RECLAIM = """
if redis.call('HDEL', KEYS[1], ARGV[1]) == 1 then redis.call('RPUSH', KEYS[3], ARGV[2]) end
redis.call('ZREM', KEYS[2], ARGV[1])
"""
# KEYS: lists. A key of another type is not Celery's.
_PURGE = """
local purged = 0
for _, key in ipairs(KEYS) do
  if redis.call('TYPE', key).ok == 'list' then
    purged = purged + redis.call('LLEN', key)
    redis.call('UNLINK', key)
  end
end
return purged
"""

log = logging.getLogger("shim.handover")


class Held(NamedTuple):
    """A message that a Celery worker took and has not acknowledged, such as one with an ETA."""

    tag: bytes
    queue: str | None
    message: dict[str, Any]


class CeleryLists:
    def __init__(self, app: Any) -> None:
        self._app = app
        self._mover = Mover(app)
        self._store = Store(connection.broker_address(app.conf))
        self._options = dict(app.conf.broker_transport_options or {})
        self._prefix = self._options.get("global_keyprefix") or ""
        self._unacked = self._prefix + self._options.get("unacked_key", "unacked")
        self._index = self._prefix + self._options.get("unacked_index_key", "unacked_index")

    def _run(self, *args: Argument) -> Any:
        return self._store.run(command(*args))

    def _lists(self, queue: str) -> list[str]:
        """The holding list, then one for each step of priority."""
        steps, separator = (
            self._options.get("priority_steps") or (0, 3, 6, 9),
            self._options.get("sep", "\x06\x16"),
        )
        names = (f"{queue}{separator}{step}" if int(step) else queue for step in steps)
        return [self._prefix + name for name in (f"shim-taking:{queue}", *names)]

    def unreadable_list(self, queue: str) -> str:
        return f"{self._prefix}shim-unreadable:{queue}"

    def is_cluster(self) -> bool:
        return self._store.server_info().get("cluster_enabled") == "1"

    def has_any(self, queues: Iterable[str]) -> bool:
        """One command, as an idle worker keeps asking."""
        return bool(
            self._run("EXISTS", self._unacked, *(key for queue in queues for key in self._lists(queue)))
        )

    def size(self, queue: str) -> int:
        return sum(self._run("LLEN", key) for key in self._lists(queue) if self._run("TYPE", key) == b"list")

    def peek(self, queue: str, most: int) -> Iterator[bytes]:
        for key in self._lists(queue):
            if self._run("TYPE", key) == b"list":
                for start in range(0, most, 1000):
                    page = self._run("LRANGE", key, start, min(start + 1000, most) - 1)
                    yield from page
                    if len(page) < 1000:
                        break

    def take(self, queue: str) -> Counter[str]:
        """Move one batch to the core. Counts `moved`, `repeated` and `unreadable`: nothing at the end."""
        keys = self._lists(queue)
        counts: Counter[str] = Counter()
        moved, marks, unreadable = [], [], []
        for stored in self._run("EVAL", _TAKE, len(keys), *keys, BATCH):
            try:
                incoming = from_redis(stored)._replace(maybe_moved=True)
                counts["moved" if self._mover.take(incoming, queue) else "repeated"] += 1
            except Unreadable as error:
                log.error(
                    "A message of the queue %s is set aside in %s: %s",
                    queue,
                    self.unreadable_list(queue),
                    error,
                )
                counts["unreadable"] += 1
                unreadable.append(stored)
            else:
                moved.append(stored)
                marks.append(self._mover.mark(incoming, queue))
        if counts:
            self._run(
                "EVAL", _LET_GO, 2, keys[0], self.unreadable_list(queue), len(moved), *moved, *unreadable
            )
            self._mover.acknowledged(marks)
        return counts

    def purge(self, queues: Collection[str]) -> int:
        """Discard all that a worker would take in, with what dead Celery workers held. Returns how many."""
        if self.may_be_reclaimed():
            self.reclaim(queues)
        keys = [key for queue in queues for key in self._lists(queue)]
        return int(self._run("EVAL", _PURGE, len(keys), *keys))

    def held(self) -> Iterator[Held]:
        cursor = b"0"
        bindings: dict[str, list[list[str]]] = {}
        while True:
            cursor, page = self._run("HSCAN", self._unacked, cursor, "COUNT", BATCH)
            for tag, entry in zip(page[::2], page[1::2], strict=True):
                try:
                    message, exchange, routing_key = json.loads(entry)
                    yield Held(tag, self._queue_for(exchange, routing_key, bindings), dict(message))
                except (ValueError, TypeError):
                    continue
            if cursor == b"0":
                return

    def _queue_for(self, exchange: str, routing_key: str, bindings: dict[str, list[list[str]]]) -> str | None:
        if not exchange:
            return routing_key
        if exchange not in bindings:
            separator = self._options.get("sep", "\x06\x16")
            stored = self._run("SMEMBERS", f"{self._prefix}_kombu.binding.{exchange}")
            bindings[exchange] = [binding.decode().split(separator) for binding in stored]
        queues = {
            queue
            for key, pattern, queue in bindings[exchange]
            if (re.match(pattern, routing_key) if pattern else key == routing_key)
        }
        return queues.pop() if len(queues) == 1 else None

    def reclaim(self, queues: Collection[str], regardless: bool = False) -> int:
        """Put what dead Celery workers held in line to be taken. Returns how many live ones may still hold.

        Redis does not say which worker holds a message, so nothing is touched while any could be running it.
        """
        if not self._run("EXISTS", self._unacked):
            return 0
        listening = not regardless and self._has_listener()
        connected = not regardless and (listening or self._has_consumer())
        overdue = time.time() - float(self._options.get("visibility_timeout") or 3600)
        left = 0
        for tag, queue, message in self.held():
            if queue is None or queue not in queues:
                continue
            # Past the visibility timeout, Celery itself would deliver it again.
            if listening or (connected and float(self._run("ZSCORE", self._index, tag) or "inf") > overdue):
                left += 1
            else:
                holding = self._lists(queue)[0]
                self._run("EVAL", _RECLAIM, 3, self._unacked, self._index, holding, tag, json.dumps(message))
        return left

    def may_be_reclaimed(self) -> bool:
        return bool(self._run("EXISTS", self._unacked)) and not self._has_listener()

    def _has_listener(self) -> bool:
        """Whether a worker hears remote control. It ignores the empty message that asks."""
        prefix = self._options.get("fanout_prefix", True)
        prefix = (prefix if isinstance(prefix, str) else "/{db}.") if prefix else ""
        exchange = self._app.conf.control_exchange or "celery"
        channel = f"{self._prefix}{prefix.format(db=self._store.address.db)}{exchange}.pidbox"
        return bool(self._run("PUBLISH", channel, ""))

    def _has_consumer(self) -> bool:
        """A worker that is stopping, or has remote control off, still has the connection it popped with."""
        self._run("PING")
        try:
            clients = self._run("CLIENT", "LIST").decode(errors="replace").splitlines()
        except BrokerError:  # The command is disabled.
            return True
        return any({"cmd=brpop", f"db={self._store.address.db}"} <= set(client.split()) for client in clients)
