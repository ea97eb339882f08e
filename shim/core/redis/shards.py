"""Commands on keys outside any namespace, which a sharded Redis may keep on any of its nodes."""

import binascii
import contextlib
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from shim.core import process
from shim.core.redis import driver
from shim.core.redis.driver import FAILURES, Connection, Fault, Node, pack_command
from shim.core.redis.outages import Outage
from shim.core.redis.permits import Permits, Ticket
from shim.core.redis.requests import Argument, command
from shim.core.redis.store import Store

Key = str | bytes

_SLOTS = 16384
_MAP_INTERVAL = 1.0
_MOST_REDIRECTIONS = 5
# No node gets more connections than this from one process.
_MOST_AT_ONCE = 4
_BYTES_PER_SECOND = 5e6


def hash_slot(key: Key) -> int:
    """A key with a `{hash tag}` goes wherever the tag does."""
    name = key.encode() if isinstance(key, str) else key
    tag, closed, _ = name.partition(b"{")[2].partition(b"}")
    return binascii.crc_hqx(tag if tag and closed else name, 0) % _SLOTS


class _Call(NamedTuple):
    position: int
    hash_slot: int
    data: bytes
    asked: Node | None = None
    """The node that is importing its slot, and takes it only after an ASKING."""


class Shards:
    """Each command must be safe to repeat, and its keys must be `together`.

    Redirections alone are enough to find a key, so it works where CLUSTER is hidden, and behind a proxy.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._address = store, store.address
        self.known_sharded: bool | None = None
        """What `is_sharded` found, for a caller that must not wait for Redis."""
        self._outage = Outage(store.address)
        self._owners: dict[int, Node] = {}
        self._map_at = 0.0
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._link = self._store.link
        self._permits: Permits[None] = Permits(min(self._address.max_connections, _MOST_AT_ONCE))
        self._holder = process.socket_holder()

    @property
    def _idle(self) -> dict[Node | None, list[Connection]]:
        """None stands for whichever node the address leads to."""
        idle: dict[Node | None, list[Connection]] = self._holder().setdefault("idle", defaultdict(list))
        return idle

    def is_sharded(self) -> bool:
        if self.known_sharded is None:
            self.known_sharded = not self._address.sentinels and self._store.is_sharded()
        return self.known_sharded

    def together(self, *keys: Key) -> bool:
        """Whether one command may name all these keys."""
        return len(set(map(hash_slot, keys))) == 1 or not self.is_sharded()

    def run(self, key: Key, *args: Argument) -> Any:
        """Run a command on the node that has this key."""
        return self._route([(key, args)])[0] if self.is_sharded() else self._store.run(command(*args))

    def get_many(self, keys: Sequence[Key]) -> list[bytes | None]:
        if self.is_sharded() or not keys:
            return self._route([(key, ("GET", key)) for key in keys])
        values: list[bytes | None] = self._store.run(command("MGET", *keys))
        return values

    def count_existing(self, keys: Sequence[Key]) -> int:
        if self.together(*keys):
            return int(self.run(keys[0], "EXISTS", *keys))
        return sum(self._route([(key, ("EXISTS", key)) for key in keys]))

    def _route(self, commands: Sequence[tuple[Key, Sequence[Argument]]]) -> list[Any]:
        """Each node gets its commands in one write."""
        process.check()
        if self._link is not self._store.link:
            self._start_afresh()
        calls = [
            _Call(at, hash_slot(key), pack_command(tuple(args))) for at, (key, args) in enumerate(commands)
        ]
        replies: dict[int, Any] = {}
        started, tries, rounds, failed_at = time.monotonic(), 0, 0, 0.0
        while calls:
            by_node: dict[Node | None, list[_Call]] = defaultdict(list)
            for call in calls:
                by_node[call.asked or self._owners.get(call.hash_slot)].append(call)
            ticket = Ticket(None, 3 * self._address.timeout)
            try:
                while not self._permits.take(ticket):
                    self._outage.fail_with_the_others(started, failed_at)
                redirected = [
                    call
                    for node, its_calls in by_node.items()
                    for call in self._send(node, its_calls, replies)
                ]
                rounds, self._outage.answered_at = rounds + 1, time.monotonic()
                if redirected and rounds % _MOST_REDIRECTIONS == 0:
                    raise ConnectionError("its nodes keep redirecting a key")
                calls, pause = redirected, 0.0
            except FAILURES as error:
                tries += 1
                pause = self._outage.pause_after(error, started, tries)
                failed_at = time.monotonic()
                self._forget_nodes()
                calls = [call._replace(asked=None) for call in calls if call.position not in replies]
            finally:
                self._permits.leave(ticket)
            if pause:
                time.sleep(pause)
        return [replies[position] for position in range(len(commands))]

    def _send(self, node: Node | None, calls: list[_Call], replies: dict[int, Any]) -> list[_Call]:
        """Returns the calls that belong elsewhere."""
        connection = self._connect(node)
        data = b"".join(pack_command(("ASKING",)) + call.data if call.asked else call.data for call in calls)
        redirected = []
        try:
            connection.send(data)
            connection.wait(self._address.timeout + len(data) / _BYTES_PER_SECOND)
            for call in calls:
                try:
                    if call.asked:
                        connection.read()
                    replies[call.position] = connection.read()
                except FAILURES as error:
                    redirected.append(self._redirect(call, error, connection.node))
            if any(not call.asked for call in redirected):
                self._load_map(connection)
        except BaseException as error:
            connection.close()
            if driver.fault(error) in (Fault.BROKEN, Fault.NOT_NOW):
                self._address.abandon(connection.node)
            raise
        self._idle[node].append(connection)
        return redirected

    def _connect(self, node: Node | None) -> Connection:
        with contextlib.suppress(IndexError):
            return self._idle[node].pop()
        options = self._address.locate()
        if node:
            options["host"], options["port"] = node
        try:
            return Connection(options)
        except FAILURES:
            self._address.abandon(driver.node_of(options))
            raise

    def _redirect(self, call: _Call, error: Exception, answered: Node) -> _Call:
        is_moved = driver.fault(error) is Fault.MOVED
        if not is_moved and not driver.is_ask(error):
            raise error
        host, port = driver.moved_to(error)
        node = (host or answered[0], port)
        if is_moved:
            self._owners[call.hash_slot] = node
        return call._replace(asked=None if is_moved else node)

    def _load_map(self, connection: Connection) -> None:
        """This only saves each slot its first redirection, so a server may refuse it."""
        if time.monotonic() < self._map_at:
            return
        self._map_at = time.monotonic() + _MAP_INTERVAL
        try:
            ranges = connection.call("CLUSTER", "SLOTS")
        except FAILURES as error:
            if not driver.is_reply(error):
                raise
            return
        for first, last, (host, port, *_), *_ in ranges:
            node = (host.decode() if host else connection.node[0], port)
            self._owners.update(dict.fromkeys(range(first, last + 1), node))

    def _forget_nodes(self) -> None:
        """After a failure, the nodes that still answer know best who has which slot."""
        self._owners = {}
        for idle in list(self._idle.values()):
            with contextlib.suppress(IndexError):
                while True:
                    idle.pop().close()
