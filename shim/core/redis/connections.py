"""Sends commands over redis-py's connections, from any thread or event loop, retrying briefly.

Threads and greenlets that would wait for a connection have their commands sent along with another's.
A command may reach Redis twice, so all that pass through here are safe to repeat.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from shim.core import process
from shim.core.errors import BrokerError
from shim.core.redis.address import Address
from shim.core.redis.driver import (
    FAILURES,
    AsyncConnection,
    Connection,
    Fault,
    Node,
    fault,
    is_reply,
    node_of,
    pack_command,
)
from shim.core.redis.outages import Outage
from shim.core.redis.permits import Permits, Ticket

T = TypeVar("T")

NO_SCRIPT = object()

# Small commands share this many connections. With two, one long reply does not hold up the rest.
_SHARED = 2
# Redis may take longer than the usual timeout to start on its reply to a request of this size.
_LARGE = 2**18
_PATROL, _STALL = 0.1, 1.0
# This is well within the five minutes for which Redis knows a repeat.
_MOST_FORGIVEN = 60.0


@dataclass(slots=True)
class Packet:
    data: bytes
    blocks: float = 0.0
    """Seconds for which Redis may hold the reply back."""
    replicas: int = 0
    """If set, `data` ends with a WAIT, which must count this many."""
    refusable: bool = False
    """If set, a refusal is given as its reply."""
    optional: bool = False
    """If set, it gets one try, and any failure is given as its reply."""


_PING = Packet(pack_command(("PING",)))
_SURVEY = Packet(pack_command(("CLUSTER", "NODES")), optional=True)


class _LoopPool:
    def __init__(self, limit: int) -> None:
        self.idle: list[AsyncConnection] = []
        self.permits = asyncio.Semaphore(limit)
        self.keeper = self._keep()
        self.deadlines: dict[asyncio.Timeout, float] = {}
        self.stalled = 0.0
        """Seconds for which other code has blocked the loop, which are not held against Redis."""
        self._patrolling = False

    def expect(self, timeout: asyncio.Timeout, seconds: float) -> None:
        """One timer serves all requests, since a timer for each is a good part of a request's cost."""
        self.deadlines[timeout] = time.monotonic() + seconds
        if not self._patrolling:
            self._patrolling = True
            asyncio.get_running_loop().call_later(_PATROL, self._patrol, time.monotonic())

    def _patrol(self, last: float) -> None:
        now = time.monotonic()
        if now - last > _STALL:
            self.stalled += now - last
        for timeout, deadline in self.deadlines.items():
            if deadline <= now and timeout.when() is None:
                timeout.reschedule(asyncio.get_running_loop().time() + _PATROL / 10)
        self._patrolling = bool(self.deadlines)
        if self._patrolling:
            asyncio.get_running_loop().call_later(_PATROL, self._patrol, now)

    async def _keep(self) -> AsyncIterator[None]:
        # A loop closes its async generators as it ends, which is the last chance to close its sockets.
        try:
            yield
        finally:
            await self.close()

    async def close(self) -> None:
        while self.idle:
            await self.idle.pop().close()


async def _in_thread(function: Callable[..., T], *args: object) -> T:
    """The loop's own executor is not used, since an application may have filled it."""
    ended: Future[T] = Future()
    ended.set_running_or_notify_cancel()

    def run() -> None:
        try:
            ended.set_result(function(*args))
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=run, name="shim-link", daemon=True).start()
    return await asyncio.wrap_future(ended)


def _size(packet: Packet) -> int:
    return len(packet.data)


def _carried_reply(ticket: Ticket[Packet]) -> Any:
    if not isinstance(reply := ticket.replies[0], Exception):
        return reply
    if fault(reply) is Fault.NO_SCRIPT:
        return NO_SCRIPT
    raise reply


def _next_try(packet: Packet, error: Exception) -> Packet:
    """A broken wait may have taken what it waited for. It ends once Redis answers, for its caller to look."""
    return _PING if packet.blocks and fault(error) is Fault.BROKEN else packet


class Link:
    """The connections of one process."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._holder = process.socket_holder()
        self._permits: Permits[Packet] = Permits(address.max_connections, _SHARED)
        self.has_many_loops = False
        """Set where each slot has an event loop. The loops then use the threads' connections."""
        self._pools: dict[asyncio.AbstractEventLoop, _LoopPool] = {}
        self.outage = Outage(address)
        self.while_waiting: Callable[[], contextlib.AbstractContextManager[None]] | None = None
        """It surrounds each request that blocks its caller's thread."""

    @property
    def _idle(self) -> list[Connection]:
        idle: list[Connection] = self._holder().setdefault("idle", [])
        return idle

    def request(self, packet: Packet) -> Any:
        if self.while_waiting:
            with self.while_waiting():
                reply = self._request(packet)
        else:
            reply = self._request(packet)
        # The other nodes must be known before this one fails.
        if (cluster := self.address.cluster) and self.outage.answered_at > cluster.survey_at:
            cluster.start_survey()
            cluster.finish_survey(self._request(_SURVEY))
        return reply

    async def arequest(self, packet: Packet) -> Any:
        if self.has_many_loops:
            return await _in_thread(self.request, packet)
        reply = await self._arequest(packet)
        if (cluster := self.address.cluster) and self.outage.answered_at > cluster.survey_at:
            cluster.start_survey()
            cluster.finish_survey(await self._arequest(_SURVEY))
        return reply

    def _request(self, packet: Packet) -> Any:
        started, tries, failed_at, sending = time.monotonic(), 0, 0.0, packet
        if started > self.address.check_at:
            self.address.check_master()
        while True:
            is_small, has_failed = len(packet.data) <= _LARGE and not packet.replicas, False
            # The permit outlasts a try on a new connection. A proxy may hang up on an optional command.
            ticket = Ticket(packet, 3 * self._timeout(packet), is_small, is_small and not packet.optional)
            try:
                while not ticket.replies:
                    if not packet.optional:
                        self.outage.fail_with_the_others(started, failed_at)
                    # A blocking command does not count, or enough of them would starve the rest.
                    if packet.blocks:
                        reply = self._send(sending)
                        return reply if sending is packet else None
                    if self._permits.take(ticket):
                        return self._send(packet, self._permits.board(ticket, _size, _LARGE))
                return _carried_reply(ticket)
            except FAILURES as error:
                if self._is_answer(packet, error):
                    return error
                tries, sending, has_failed = tries + 1, _next_try(packet, error), not is_reply(error)
                pause = self.outage.pause_after(error, started + packet.blocks, tries)
                failed_at = time.monotonic()
                self.close()
            finally:
                try:
                    self._permits.leave(ticket, has_failed=has_failed)
                except BaseException:  # A time limit struck there, and the others would wait for the lapse.
                    self._permits.leave(ticket, has_failed=True)
                    raise
            time.sleep(pause)

    def _connect(self) -> Connection:
        options = self.address.locate()
        try:
            return Connection(options)
        except FAILURES:
            self.address.abandon(node_of(options))
            raise

    def _is_answer(self, packet: Packet, error: Exception) -> bool:
        return packet.optional or (packet.refusable and self.outage.is_refusal(error))

    def _is_spoilt(self, node: Node, packet: Packet, error: BaseException) -> bool:
        """Whether a connection must go after this error. If its node is to blame, that goes too."""
        if not packet.optional and fault(error) in (Fault.BROKEN, Fault.NOT_NOW):
            self.address.abandon(node)
        return not is_reply(error) or packet.replicas > 0

    def _send(self, packet: Packet, passengers: Sequence[Ticket[Packet]] = ()) -> Any:
        try:
            while self.address.has_left((connection := self._idle.pop()).node):
                connection.close()
        except IndexError:
            connection = self._connect()
        try:
            if passengers:
                self._carry(connection, packet, passengers)
            else:
                connection.send(packet.data)
            if packet.blocks or len(packet.data) > _LARGE:
                connection.wait(self._timeout(packet))
            reply = connection.read()
            if packet.replicas:
                self._confirm(connection.read(), packet)
        except BaseException as error:
            if self._is_spoilt(connection.node, packet, error):
                connection.close()
            else:
                self._idle.append(connection)
            if fault(error) is Fault.NO_SCRIPT:
                return NO_SCRIPT
            raise
        # One more is for a blocking command. Any beyond that came of a permit that had lapsed.
        if len(idle := self._idle) > self.address.max_connections:
            connection.close()
        else:
            idle.append(connection)
        self.outage.answered_at = time.monotonic()
        return reply

    def _carry(self, connection: Connection, packet: Packet, passengers: Sequence[Ticket[Packet]]) -> None:
        """Send `packet` last, and read the replies before its own. Who gets none sends again by itself."""
        connection.send(b"".join([*(each.request.data for each in passengers), packet.data]))
        for passenger in passengers:
            try:
                passenger.replies.append(connection.read())
            except FAILURES as error:
                if self._is_spoilt(connection.node, passenger.request, error):
                    raise
                passenger.replies.append(error)

    async def _arequest(self, packet: Packet) -> Any:
        pool = self._pools.get(asyncio.get_running_loop()) or await self._new_pool()
        started, tries, failed_at, sending = time.monotonic(), 0, 0.0, packet
        stalled, timed_out = pool.stalled, False
        if started > self.address.check_at:
            self.address.check_at = started + 1
            await _in_thread(self.address.check_master)
        while True:
            if not packet.blocks:
                await pool.permits.acquire()
            try:
                if not packet.optional:
                    self.outage.fail_with_the_others(
                        started + min(pool.stalled - stalled, _MOST_FORGIVEN), failed_at
                    )
                if timed_out:
                    # Only a blocking connection can tell a large reply that still flows from silence.
                    reply = await _in_thread(self._send, sending)
                else:
                    reply = await self._asend(pool, sending)
                return reply if sending is packet else None
            except FAILURES as error:
                if self._is_answer(packet, error):
                    return error
                tries, sending = tries + 1, _next_try(packet, error)
                timed_out = timed_out or isinstance(error, TimeoutError)
                excused = packet.blocks + min(pool.stalled - stalled, _MOST_FORGIVEN)
                pause, failed_at = self.outage.pause_after(error, started + excused, tries), time.monotonic()
                self.close()
                await pool.close()
            finally:
                if not packet.blocks:
                    pool.permits.release()
            await asyncio.sleep(pause)

    async def _asend(self, pool: _LoopPool, packet: Packet) -> Any:
        while pool.idle and self.address.has_left(pool.idle[-1].node):
            await pool.idle.pop().close()
        if is_new := not pool.idle:
            address = self.address
            options = await _in_thread(address.locate) if address.locate_may_block else address.locate()
            connection = AsyncConnection(options)
        else:
            connection = pool.idle.pop()
        timeout = asyncio.timeout(None)
        try:
            async with timeout:
                if is_new:
                    pool.expect(timeout, max(options["socket_connect_timeout"], address.timeout))
                    await connection.connect()
                pool.expect(timeout, self._timeout(packet))
                await connection.send(packet.data)
                reply = await connection.read()
                if packet.replicas:
                    self._confirm(await connection.read(), packet)
        except BaseException as error:
            del pool.deadlines[timeout]
            if self._is_spoilt(connection.node, packet, error):
                await connection.close()
            else:
                pool.idle.append(connection)
            if fault(error) is Fault.NO_SCRIPT:
                return NO_SCRIPT
            raise
        del pool.deadlines[timeout]
        pool.idle.append(connection)
        self.outage.answered_at = time.monotonic()
        return reply

    async def _new_pool(self) -> _LoopPool:
        for loop in list(self._pools):
            if loop.is_closed():
                self._pools.pop(loop, None)
        pool = self._pools[asyncio.get_running_loop()] = _LoopPool(self.address.max_connections)
        await anext(pool.keeper)
        return pool

    def close(self) -> None:
        idle = self._idle
        with contextlib.suppress(IndexError):
            while True:
                idle.pop().close()

    def _timeout(self, packet: Packet) -> float:
        return self.address.timeout + packet.blocks + len(packet.data) / 5e6

    def _confirm(self, replicas: int, packet: Packet) -> None:
        if replicas < packet.replicas:
            raise BrokerError(
                f"Redis at {self.address} took the write, but only {replicas} of {packet.replicas} replicas "
                "confirmed it, so a failover could lose it. Check the replicas."
            )
