"""Which of several servers to connect to: the master that sentinels name, or a node of a Cluster."""

import contextlib
import math
import os
import time
from collections.abc import Sequence

from shim.core.redis.driver import FAILURES, Connection, Fault, Node, Options, fault

# A server that is only asked the way gets little time, so that there is some left for the next one.
_BRIEF = {"socket_timeout": 0.4, "socket_connect_timeout": 0.4}
_CHECK_INTERVAL = 0.5
_SURVEY_INTERVAL = 30.0


class Sentinels:
    def __init__(self, nodes: Sequence[Node], name: str, options: Options, min_others: int) -> None:
        self.nodes = nodes
        self.name = name
        self.master: Node | None = None
        self.options = {**_BRIEF, **options}
        self.min_others = min_others
        self._order = list(nodes)
        # A forked child must not use its parent's connections, hence the process id in the key.
        self._idle: dict[tuple[int, Node], Connection] = {}

    def check(self) -> float:
        """Ask again, since a replaced master takes writes and loses them. Returns when to do so next."""
        try:
            self.find_master()
        except ConnectionError:
            return time.monotonic() + 10 * _CHECK_INTERVAL
        return time.monotonic() + _CHECK_INTERVAL

    def find_master(self) -> Node:
        cause = f"no sentinel knows a master named {self.name!r}"
        for node in (order := self._order):
            try:
                master = self._ask(node)
            except FAILURES as error:
                cause = f"the sentinel at {node[0]}:{node[1]} failed: {error}"
                continue
            if master:
                self._order = [node, *(other for other in order if other != node)]
                self.master = master
                return master
        raise ConnectionError(cause)

    def _ask(self, node: Node) -> Node | None:
        key = (os.getpid(), node)
        if connection := self._idle.pop(key, None):
            # The sentinel may have closed it since.
            with contextlib.suppress(*FAILURES):
                return self._ask_over(connection, key)
        return self._ask_over(Connection({**self.options, "host": node[0], "port": node[1]}), key)

    def _ask_over(self, connection: Connection, key: tuple[int, Node]) -> Node | None:
        try:
            found = connection.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.name)
            if found and self.min_others:
                state = connection.call("SENTINEL", "MASTER", self.name)
                others = int(state[state.index(b"num-other-sentinels") + 1])
                if others < self.min_others:
                    raise ConnectionError(f"it knows {others} others, fewer than min_other_sentinels")
        except BaseException:
            connection.close()
            raise
        if self._idle.setdefault(key, connection) is not connection:
            connection.close()
        return (found[0].decode(), int(found[1])) if found else None


class Cluster:
    """The URL's server, and the nodes that it has named. A namespace lives on one shard, so one is in use.

    A server that is not a Cluster names no others, and so is the only one that is ever tried.
    """

    def __init__(self, seed: Node) -> None:
        self.node = seed
        self.is_lost = False
        """Whether `node` has failed, so that the next connection goes to another."""
        self.survey_at = 0.0
        self._seed = self._moved_to = seed
        self._members: dict[Node, bytes] = {}
        self._turn = 0
        self._interval = _SURVEY_INTERVAL

    def follow(self, node: Node) -> None:
        host, port = node
        self.node = self._moved_to = (host or self.node[0], port)
        self.is_lost = False

    def abandon(self, node: Node) -> None:
        # Of many callers that see one failure, only the first moves on.
        if node == self.node and self.others():
            self.is_lost = True

    def others(self) -> list[Node]:
        known = dict.fromkeys((self._seed, self._moved_to, *self._members))
        return [node for node in known if node != self.node]

    def locate(self, options: Options) -> Node:
        """Any node that answers will do, since its MOVED leads on to the namespace."""
        if self.is_lost and (others := self.others()):
            node = others[self._turn % len(others)]
            self._turn += 1
            if node not in (self._seed, self._moved_to):
                self._require_member(node, options)
            self.node, self.is_lost = node, False
        return self.node

    def _require_member(self, node: Node, options: Options) -> None:
        """Since the last survey its address may have gone to another Redis, which must not get our jobs."""
        try:
            connection = Connection({**options, **_BRIEF, "host": node[0], "port": node[1]})
            with contextlib.closing(connection):
                members = _members(connection.call("CLUSTER", "NODES"))
        except FAILURES as error:
            raise ConnectionError(f"the Cluster node at {node[0]}:{node[1]} failed: {error}") from None
        if set(members.values()).isdisjoint(self._members.values()):
            raise ConnectionError(f"{node[0]}:{node[1]} has left the Cluster")

    def start_survey(self) -> None:
        self.survey_at = time.monotonic() + self._interval

    def finish_survey(self, reply: object) -> None:
        """Take the reply to CLUSTER NODES. A server that refuses it is not asked again."""
        if isinstance(reply, bytes):
            self._members = _members(reply)
        elif isinstance(reply, Exception) and fault(reply) in (Fault.REFUSED, Fault.FORBIDDEN):
            self.survey_at = math.inf
        elif not self._members:
            # The server may be a proxy that never answers this, at the cost of a timeout each time.
            self._interval *= 2


def _members(listing: bytes) -> dict[Node, bytes]:
    """Each node's id, under its address and under its host name, either of which TLS may call for."""
    members = {}
    for line in listing.splitlines():
        match line.split():
            case [identity, place, flags, *_] if b"handshake" not in flags:
                endpoint, _, names = place.decode().partition("@")
                address, _, port = endpoint.rpartition(":")
                for host in (*names.split(",")[1:2], address):
                    if host and port.isdecimal():
                        members[host, int(port)] = identity
    return members
