"""A namespace in a Redis. It runs operations, and is the only module that calls the queue's scripts."""

import os
import re
import weakref
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, TypeVar

from shim.core import process
from shim.core.errors import BrokerError, ConfigError
from shim.core.redis import scripts, server
from shim.core.redis.address import Address
from shim.core.redis.connections import NO_SCRIPT, Link, Packet
from shim.core.redis.driver import pack_command
from shim.core.redis.listener import Listener
from shim.core.redis.requests import Argument, Channel, Command, Key, Script
from shim.core.redis.requests import Steps as Steps

FORMAT = 1

T = TypeVar("T")
OnOutage = Callable[["Store", BrokerError, Callable[[], object]], object]
"""Raises, or returns the reply of the function that repeats the failed request.

Redis knows a repeated request by its number, but would take a repeated operation for a new one.
"""
ScriptCall = tuple[str, str, tuple[Argument, ...]]
"""A script's digest, its source, and what follows either in a call."""

_stores: "weakref.WeakSet[Store]" = weakref.WeakSet()
# Closing an inherited async connection would unregister it from the parent's event loop too.
_inherited: list[object] = []


class Store:
    def __init__(self, address: Address, namespace: str = "default", key_prefix: str = "") -> None:
        if not isinstance(namespace, str) or not re.fullmatch(r"[^{}\s\x00-\x1f]+", namespace):
            raise ConfigError(f"namespace must be a name without spaces or braces, not {namespace!r}.")
        self.address = address
        self.namespace = namespace
        self.prefix = f"{key_prefix}shim:{{{namespace}}}:"
        # Channels are shared by all of a server's databases.
        self.channels = f"{self.prefix}{address.db}:"
        self._keys = (b"2", self.prefix.encode(), self.channels.encode())
        self._key_prefix = key_prefix
        self._greeted = False
        self._is_sharded: bool | None = None
        process.check()
        self._start_afresh()
        _stores.add(self)

    def _start_afresh(self) -> None:
        self.link = Link(self.address)
        self._listener = Listener(self.link)
        self._senders: list[tuple[str, int]] = []

    @property
    def listener(self) -> Listener:
        process.check()
        return self._listener

    def run(self, steps: Steps[T], on_outage: OnOutage | None = None) -> T:
        return self._send(self._packets(steps), on_outage)

    def _send(self, packets: Generator[Packet, Any, T], on_outage: OnOutage | None = None) -> T:
        process.check()
        reply = None
        while True:
            try:
                packet = packets.send(reply)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            try:
                reply = self.link.request(packet)
            except BrokerError as error:
                if not (on_outage and error.is_unreachable):
                    raise
                reply = on_outage(self, error, partial(self.link.request, packet))

    async def arun(self, steps: Steps[T]) -> T:
        process.check()
        packets, reply = self._packets(steps), None
        while True:
            try:
                packet = packets.send(reply)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            reply = await self.link.arequest(packet)

    def _packets(self, steps: Steps[T]) -> Generator[Packet, Any, T]:
        reply = None
        while True:
            try:
                request = steps.send(reply)
            except StopIteration as done:
                return done.value  # type: ignore[no-any-return]
            if isinstance(request, Command):
                reply = yield Packet(pack_command(tuple(map(self._qualify, request.args))), request.blocks)
                continue
            if not self._greeted and request.name != "check_format":
                yield from self._greet()
            args, replicas = request.args, self.address.replicas if request.replicated else 0
            if request.numbered:
                sender, number = self._next_call()
                args = (sender, str(number), *args)
            sha, source = scripts.load(request.name)
            wait = pack_command(("WAIT", replicas, 1000)) if replicas else b""
            for call in ((b"EVALSHA", sha), (b"EVAL", source)):
                reply = yield Packet(pack_command((*call, *self._keys, *args)) + wait, 0.0, replicas)
                if reply is not NO_SCRIPT:
                    break
            if request.numbered:
                self._senders.append((sender, number + 1))

    def spell_out(self, script: Script) -> ScriptCall:
        """For a caller that has a connection of its own."""
        return (*scripts.load(script.name), (*self._keys, *script.args))

    def greet(self) -> None:
        """Refuse a server or a format that this release cannot use. The first script does so unasked."""
        if not self._greeted:
            self._send(self._greet())

    def _greet(self) -> Generator[Packet, Any, None]:
        yield from server.require_support(self.address, self.prefix)
        self.check_format((yield from self._packets(_check_format())))
        self._greeted = True

    def _next_call(self) -> tuple[str, int]:
        """A sender that has no call in flight, and its next number."""
        try:
            return self._senders.pop()
        except IndexError:
            return os.urandom(12).hex(), 1

    def _qualify(self, argument: Argument) -> Argument:
        if isinstance(argument, Key):
            return self.prefix + argument
        return self.channels + argument if isinstance(argument, Channel) else argument

    def check_format(self, stored: bytes) -> None:
        if not stored.isdigit() or int(stored) > FORMAT:
            raise ConfigError(
                f"The namespace {self.namespace!r} at {self.address} holds format "
                f"{stored.decode(errors='replace'):.20}, and this release reads up to format {FORMAT}. "
                "Upgrade shim."
            )

    def server_info(self) -> dict[str, str]:
        """What INFO says, or nothing where it is disabled. An outage raises."""
        return self._send(server.info())

    def is_sharded(self) -> bool:
        """True unless the server shows that one script can reach any of its keys."""
        if self._is_sharded is None:
            self._is_sharded = self._send(server.is_sharded(self.address, self._key_prefix))
        return self._is_sharded


def _check_format() -> Steps[bytes]:
    stored: bytes = yield Script("check_format", (FORMAT,))
    return stored


def _start_all_afresh() -> None:
    for store in list(_stores):
        _inherited.append((store.link, store._listener))
        store._start_afresh()


process.on_change(_start_all_afresh)
