"""Sends commands over redis-py's connections, from any thread or event loop, retrying briefly.

A command may reach Redis twice, so all that pass through here are safe to repeat.
"""

import asyncio
import queue
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

import hiredis
import redis
import redis.asyncio
from redis import exceptions

from shim.core.address import Address
from shim.core.errors import AccessDenied, BrokerError

CONNECTIONS = 32
# With a timeout of 2 s for each try, an outage is reported within 4.5 s.
PATIENCE = 2.5
NO_SCRIPT = object()

pack_command: Callable[[Any], bytes] = hiredis.pack_command

_FAILURES = (redis.RedisError, OSError)
_PASSING = (
    OSError,
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.InvalidResponse,
    exceptions.ReadOnlyError,
    exceptions.AskError,
    exceptions.TryAgainError,
    exceptions.ClusterDownError,
    exceptions.MasterDownError,
)


class Packet(NamedTuple):
    data: bytes
    blocks: float = 0.0
    """Seconds for which Redis may hold the reply back."""
    replicas: int = 0
    """If set, `data` ends with a WAIT, which must count this many."""


class _LoopPool:
    def __init__(self) -> None:
        self.idle: list[Any] = []
        self.permits = asyncio.Semaphore(CONNECTIONS)
        self.keeper = self._keep()

    async def _keep(self) -> AsyncIterator[None]:
        # A loop closes its async generators as it ends, which is the last chance to close its sockets.
        try:
            yield
        finally:
            await self.close()

    async def close(self) -> None:
        while self.idle:
            await self.idle.pop().disconnect(nowait=True)


class Link:
    """The connections of one process."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._idle: list[Any] = []
        self._permits: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(CONNECTIONS):
            self._permits.put(None)
        self._pools: dict[asyncio.AbstractEventLoop, _LoopPool] = {}
        self._failure: tuple[float, str] = (0.0, "")
        self._answered_at = 0.0

    def connect(self) -> Any:
        """A connection for the caller to keep."""
        connection = self.address.connection_class(redis)(**self.address.locate())
        connection.connect()
        return connection

    def request(self, packet: Packet) -> Any:
        started, tries = time.monotonic(), 0
        while True:
            # A blocking command does not count, or enough of them would starve the rest.
            if not packet.blocks:
                self._permits.get()
            try:
                self._fail_with_the_others(started, tries)
                return self._send(packet)
            except _FAILURES as error:
                tries += 1
                pause = self._pause_after(error, started, tries)
                self.close()
            finally:
                if not packet.blocks:
                    self._permits.put(None)
            time.sleep(pause)

    def _send(self, packet: Packet) -> Any:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self.connect()
        try:
            connection.send_packed_command((packet.data,), check_health=False)
            if packet.blocks:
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
        self._answered_at = time.monotonic()
        return reply

    async def arequest(self, packet: Packet) -> Any:
        pool = self._pools.get(asyncio.get_running_loop()) or await self._new_pool()
        started, tries = time.monotonic(), 0
        while True:
            if not packet.blocks:
                await pool.permits.acquire()
            try:
                self._fail_with_the_others(started, tries)
                async with asyncio.timeout(self._timeout(packet)):
                    return await self._asend(pool, packet)
            except _FAILURES as error:
                tries += 1
                pause = self._pause_after(error, started, tries)
                await pool.close()
            finally:
                if not packet.blocks:
                    pool.permits.release()
            await asyncio.sleep(pause)

    async def _asend(self, pool: _LoopPool, packet: Packet) -> Any:
        if pool.idle:
            connection = pool.idle.pop()
        else:
            address = self.address
            options = await asyncio.to_thread(address.locate) if address.sentinels else address.locate()
            connection = address.connection_class(redis.asyncio)(**{**options, "socket_timeout": None})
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
        pool.idle.append(connection)
        self._answered_at = time.monotonic()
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

    def _fail_with_the_others(self, started: float, tries: int) -> None:
        """Callers that queued for a connection during an outage do not each wait out a timeout."""
        failed_at, cause = self._failure
        if not tries and failed_at > max(started + PATIENCE, self._answered_at):
            raise self._unreachable(cause)

    def _pause_after(self, error: Exception, started: float, tries: int) -> float:
        """How long to wait before the next try. Raises if there is to be none."""
        cause = self.address.conceal(str(error)) or "no reply in time"
        if isinstance(error, exceptions.AuthenticationError | exceptions.NoPermissionError):
            raise AccessDenied(
                f"Redis at {self.address} denied access ({cause}). "
                f"Check the user and password in {self.address.parameter}."
            ) from None
        if isinstance(error, exceptions.OutOfMemoryError):
            raise BrokerError(
                f"Redis at {self.address} is out of memory and refused the write. "
                "Let workers drain it, or raise maxmemory."
            ) from None
        if not isinstance(error, _PASSING) and not cause.startswith("BUSY"):
            raise BrokerError(f"Redis at {self.address} refused a command: {cause}") from None
        if isinstance(error, exceptions.MovedError):
            self.address.redirect(error.host, error.port)
        else:
            self.address.forget_redirect()
            self._failure = (time.monotonic(), cause)
        if tries > 1 and time.monotonic() - started > PATIENCE:
            raise self._unreachable(cause) from None
        return min(0.05 * (tries - 1), 0.25)

    def _unreachable(self, cause: str) -> BrokerError:
        return BrokerError(
            f"Redis at {self.address} is unavailable ({cause.rstrip('.')}). "
            f"Check that it is running and that {self.address.parameter} is right."
        )
