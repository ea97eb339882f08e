"""Sends commands over redis-py's connections, from any thread or event loop, retrying briefly.

A command may reach Redis twice, so all that pass through here are safe to repeat.
"""

import asyncio
import queue
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

import hiredis
import redis
import redis.asyncio
from redis import exceptions

from shim.core.address import Address
from shim.core.errors import BrokerError
from shim.core.outage import FAILURES, Outage

CONNECTIONS = 32
NO_SCRIPT = object()

pack_command: Callable[[Any], bytes] = hiredis.pack_command

# A socket's timeout bounds a whole send, so a large one goes in pieces.
_PIECE = 2**18
_PATROL, _STALL = 0.1, 1.0
# Well within the five minutes for which Redis knows a repeat.
_MOST_FORGIVEN = 60.0


@dataclass(slots=True)
class Packet:
    data: bytes
    blocks: float = 0.0
    """Seconds for which Redis may hold the reply back."""
    replicas: int = 0
    """If set, `data` ends with a WAIT, which must count this many."""


_PING = Packet(pack_command(("PING",)))


class _LoopPool:
    def __init__(self) -> None:
        self.idle: list[Any] = []
        self.permits = asyncio.Semaphore(CONNECTIONS)
        self.keeper = self._keep()
        # For each request in flight: when to give up, its patience, and how much of its reply had come.
        self.in_flight: dict[Any, tuple[float, float, int]] = {}
        self.stalled = 0.0
        """Seconds for which other code has blocked the loop, which are not held against Redis."""
        self._patrolling = False

    def expect(self, connection: Any, seconds: float) -> None:
        """One timer serves all requests, since a timer for each is a good part of a request's cost."""
        self.in_flight[connection] = (time.monotonic() + seconds, seconds, 0)
        if not self._patrolling:
            self._patrolling = True
            asyncio.get_running_loop().call_later(_PATROL, self._patrol, time.monotonic())

    def _patrol(self, last: float) -> None:
        """End the requests for which nothing has come. A large reply may take longer, while it flows."""
        now = time.monotonic()
        if now - last > _STALL:
            self.stalled += now - last
        for connection, (deadline, seconds, heard) in self.in_flight.items():
            # Until it is connected, redis-py's own timeout applies.
            if deadline <= now and connection.is_connected:
                reader = connection._parser._reader
                if reader and heard != reader.len() > 1024:
                    self.in_flight[connection] = (now + seconds, seconds, reader.len())
                else:
                    connection._reader.set_exception(TimeoutError())
                    connection._writer.transport.abort()
        self._patrolling = bool(self.in_flight)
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
            await self.idle.pop().disconnect(nowait=True)


def _pieces(data: bytes) -> list[memoryview]:
    return [memoryview(data)[start : start + _PIECE] for start in range(0, len(data), _PIECE)]


def _next_try(packet: Packet, error: Exception) -> Packet:
    """A broken wait may have taken what it waited for. It ends once Redis answers, for its caller to look."""
    return _PING if packet.blocks and not isinstance(error, exceptions.ResponseError) else packet


class Link:
    """The connections of one process."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._idle: list[Any] = []
        self._permits: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(CONNECTIONS):
            self._permits.put(None)
        self._pools: dict[asyncio.AbstractEventLoop, _LoopPool] = {}
        self.outage = Outage(address)

    def connect(self, **changes: Any) -> Any:
        """A connection for the caller to keep."""
        connection = self.address.connection_class(redis)(**self.address.locate() | changes)
        connection.connect()
        return connection

    def request(self, packet: Packet) -> Any:
        started, tries, failed_at, sending = time.monotonic(), 0, 0.0, packet
        if started > self.address.check_at:
            self.address.check_master()
        while True:
            # A blocking command does not count, or enough of them would starve the rest.
            if not packet.blocks:
                self._permits.get()
            try:
                self.outage.fail_with_the_others(started, failed_at)
                reply = self._send(sending)
                return reply if sending is packet else None
            except FAILURES as error:
                tries, sending = tries + 1, _next_try(packet, error)
                pause = self.outage.pause_after(error, started + packet.blocks, tries)
                failed_at = time.monotonic()
                self.close()
            finally:
                if not packet.blocks:
                    self._permits.put(None)
            time.sleep(pause)

    def _send(self, packet: Packet) -> Any:
        try:
            while self.address.has_left(connection := self._idle.pop()):
                connection.disconnect()
        except IndexError:
            connection = self.connect()
        data = packet.data
        try:
            connection.send_packed_command(
                (data,) if len(data) <= _PIECE else _pieces(data), check_health=False
            )
            if packet.blocks or len(data) > _PIECE:
                reply = connection.read_response(timeout=self._timeout(packet))
            else:
                reply = connection.read_response()
            if packet.replicas:
                self._confirm(connection.read_response(), packet)
        except BaseException as error:
            connection.disconnect()
            if isinstance(error, exceptions.NoScriptError):
                return NO_SCRIPT
            raise
        self._idle.append(connection)
        self.outage.answered_at = time.monotonic()
        return reply

    async def arequest(self, packet: Packet) -> Any:
        pool = self._pools.get(asyncio.get_running_loop()) or await self._new_pool()
        started, tries, failed_at, sending = time.monotonic(), 0, 0.0, packet
        stalled = pool.stalled
        if started > self.address.check_at:
            self.address.check_at = started + 1
            await asyncio.to_thread(self.address.check_master)
        while True:
            if not packet.blocks:
                await pool.permits.acquire()
            try:
                self.outage.fail_with_the_others(
                    started + min(pool.stalled - stalled, _MOST_FORGIVEN), failed_at
                )
                reply = await self._asend(pool, sending)
                return reply if sending is packet else None
            except FAILURES as error:
                tries, sending = tries + 1, _next_try(packet, error)
                excused = packet.blocks + min(pool.stalled - stalled, _MOST_FORGIVEN)
                pause, failed_at = self.outage.pause_after(error, started + excused, tries), time.monotonic()
                await pool.close()
            finally:
                if not packet.blocks:
                    pool.permits.release()
            await asyncio.sleep(pause)

    async def _asend(self, pool: _LoopPool, packet: Packet) -> Any:
        while pool.idle and self.address.has_left(pool.idle[-1]):
            await pool.idle.pop().disconnect(nowait=True)
        if pool.idle:
            connection = pool.idle.pop()
        else:
            address = self.address
            options = await asyncio.to_thread(address.locate) if address.sentinels else address.locate()
            connection = address.connection_class(redis.asyncio)(**{**options, "socket_timeout": None})
        pool.expect(connection, self._timeout(packet))
        try:
            await connection.send_packed_command(packet.data, check_health=False)
            reply = await connection.read_response()
            if packet.replicas:
                self._confirm(await connection.read_response(), packet)
        except BaseException as error:
            await connection.disconnect(nowait=True)
            if isinstance(error, exceptions.NoScriptError):
                return NO_SCRIPT
            raise
        finally:
            del pool.in_flight[connection]
        pool.idle.append(connection)
        self.outage.answered_at = time.monotonic()
        return reply

    async def _new_pool(self) -> _LoopPool:
        for loop in list(self._pools):
            if loop.is_closed():
                self._pools.pop(loop, None)
        pool = self._pools[asyncio.get_running_loop()] = _LoopPool()
        await anext(pool.keeper)
        return pool

    def close(self) -> None:
        idle, self._idle = self._idle, []
        while idle:
            idle.pop().disconnect()

    def _timeout(self, packet: Packet) -> float:
        return self.address.timeout + packet.blocks + len(packet.data) / 5e6

    def _confirm(self, replicas: int, packet: Packet) -> None:
        if replicas < packet.replicas:
            raise BrokerError(
                f"Redis at {self.address} took the write, but only {replicas} of {packet.replicas} replicas "
                "confirmed it, so a failover could lose it. Check the replicas."
            )
