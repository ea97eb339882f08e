"""Wakes waiters when a channel gets a message. One connection and thread serve a whole process."""

import asyncio
import contextlib
import queue
import selectors
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from shim.core import process
from shim.core.errors import AccessDenied, ShimError
from shim.core.redis.connections import Link, Packet
from shim.core.redis.driver import FAILURES, Fault, fault, pack_command
from shim.core.redis.outages import Refused
from shim.core.redis.subscription import MOST_NOTICES, QUIET, Notice, Subscription

OUTAGE_PATIENCE = 30.0
_CHUNK = 1000
# A quick job's message often comes this soon, and makes the read needless. It saves a tenth of a round trip.
_READ_DELAY = 0.002

Callback = Callable[[Notice], object]


class _Read(NamedTuple):
    key: str
    channel: str
    callback: Callback


class Listener:
    """A watcher first gets a None message, once it can miss no more, and again after each reconnection.

    If it names the `key` that holds its one channel's last message, it may instead get that, or nothing
    if there is none yet. That saves it a read of its own, since one read serves many watchers.
    """

    def __init__(self, link: Link) -> None:
        self.gave_up_at = 0.0
        """When an outage last outlasted its patience."""
        self._link = link
        # The lock also keeps two threads out of the connection, which TLS cannot bear.
        self._lock = threading.RLock()
        # Each callback is noted as confirmed or not, since an earlier message may be of an id's earlier job.
        self._callbacks: dict[str, dict[Callback, bool]] = {}
        # Each confirmation that Redis owes is listed with its callback, and the key to read then.
        self._owed: deque[tuple[Sequence[Callback], str]] = deque()
        self._unwanted: set[str] = set()
        self._subscription: Subscription | None = None
        self._listening = False
        self._may_read_keys = True
        self._read_delay = 0.0
        """Reads are put off only while they find nothing, so results that are ready come at once."""

    @contextlib.contextmanager
    def watch(self, *channels: str, key: str = "") -> Iterator[Callable[[float | None], Notice | None]]:
        """Gives `receive(timeout)`, which returns None on a timeout."""
        inbox: process.Inbox[Notice] = process.new_inbox()

        def receive(timeout: float | None) -> Notice | None:
            try:
                return inbox.get(timeout=None if timeout is None else max(timeout, 0))
            except queue.Empty:
                return None

        self.add(channels, inbox.put, key)
        try:
            yield receive
        finally:
            self.remove(channels, inbox.put)

    @contextlib.contextmanager
    def awatch(self, *channels: str, key: str = "") -> Iterator[asyncio.Queue[Notice]]:
        inbox: asyncio.Queue[Notice] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def deliver(notice: Notice) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(inbox.put_nowait, notice)

        self.add(channels, deliver, key)
        try:
            yield inbox
        finally:
            self.remove(channels, deliver)

    def add(self, channels: Sequence[str], callback: Callback, key: str = "") -> None:
        """The listener's thread calls `callback`, which must not block, until it is removed."""
        with self._lock:
            for channel in channels:
                self._callbacks.setdefault(channel, {})[callback] = False
                self._unwanted.discard(channel)
            if not self._subscription:
                if key:
                    # The waiter's own read tells it at once if Redis is away.
                    callback((channels[0], None))
            else:
                self._owed += [((callback,), key if self._may_read_keys else "")] * len(channels)
                self._send(*_in_chunks("SUBSCRIBE", channels))
            if not self._listening:
                self._listening = True
                threading.Thread(target=self._listen, name="shim-listener", daemon=True).start()

    def remove(self, channels: Sequence[str], callback: Callback) -> None:
        with self._lock:
            for channel in set(channels):
                del self._callbacks[channel][callback]
                if not self._callbacks[channel]:
                    del self._callbacks[channel]
                    self._unwanted.add(channel)
            if len(self._unwanted) > _CHUNK:
                self._send()

    def _send(self, *commands: tuple[str, ...]) -> None:
        """Channels that are no longer wanted are dropped with the next command, which saves a write."""
        unwanted, self._unwanted = list(self._unwanted), set()
        # After a failure the thread connects again, and subscribes to all that is wanted by then.
        with contextlib.suppress(*FAILURES):
            if self._subscription:
                self._subscription.send(*commands, *_in_chunks("UNSUBSCRIBE", unwanted))

    def _listen(self) -> None:
        down_since = time.monotonic()
        while self._is_wanted():
            with contextlib.suppress(*FAILURES):
                self._use(Subscription(self._link))
                down_since = time.monotonic()
            if time.monotonic() - down_since > OUTAGE_PATIENCE:
                # Each waiter's own read then fails, and tells its caller why.
                down_since = self.gave_up_at = time.monotonic()
                self._have_all_look()
            time.sleep(0.1)

    def _use(self, subscription: Subscription) -> None:
        try:
            self._relay(subscription)
        except FAILURES as error:
            if fault(error) is not Fault.BROKEN:
                # A channel may be forbidden, in which case the waiters poll.
                self._have_all_look()
        finally:
            with self._lock:
                self._subscription = None
                subscription.close()

    def _have_all_look(self) -> None:
        with self._lock:
            for channel, callbacks in self._callbacks.copy().items():
                for callback in list(callbacks):
                    callback((channel, None))

    def _is_wanted(self) -> bool:
        with self._lock:
            self._listening = bool(self._callbacks)
            return self._listening

    def _relay(self, subscription: Subscription) -> None:
        with self._lock:
            self._subscription, self._unwanted = subscription, set()
            self._owed = deque((list(callbacks), "") for callbacks in self._callbacks.values())
            self._send(*_in_chunks("SUBSCRIBE", list(self._callbacks)))
        with selectors.DefaultSelector() as selector:
            selector.register(subscription, selectors.EVENT_READ)
            reads: list[_Read] = []
            read_at = 0.0
            while True:
                if not reads:
                    read_at = 0.0
                with self._lock:
                    notices = subscription.read()
                    for channel, message in notices:
                        if message is None:
                            reads += self._confirm(channel)
                        else:
                            self._deliver(channel, message)
                            # The message is as new as the key's value.
                            reads = [read for read in reads if read.channel != channel]
                if reads:
                    read_at = read_at or time.monotonic() + self._read_delay
                    if time.monotonic() >= read_at:
                        self._read_keys(reads)
                        reads = []
                if len(notices) < MOST_NOTICES and not selector.select(_READ_DELAY if reads else QUIET):
                    with self._lock:
                        if not self._callbacks:
                            return

    def _deliver(self, channel: str, message: bytes) -> None:
        if channel in self._unwanted:
            self._send()
        for callback, confirmed in self._callbacks.get(channel, {}).copy().items():
            if confirmed:
                callback((channel, message))

    def _confirm(self, channel: str) -> Iterator[_Read]:
        owed_to, key = self._owed.popleft()
        for callback in owed_to:
            if callback in self._callbacks.get(channel, ()):
                self._callbacks[channel][callback] = True
                if key:
                    yield _Read(key, channel, callback)
                else:
                    callback((channel, None))

    def _read_keys(self, reads: Sequence[_Read]) -> None:
        """In RESP2 a subscriber cannot read keys, so this goes over another connection."""
        try:
            values = self._link.request(Packet(pack_command(("MGET", *(read.key for read in reads)))))
        except ShimError as error:
            # A Cluster refuses to read keys of several slots at once.
            self._may_read_keys = not isinstance(error, Refused | AccessDenied)
            for read in reads:
                read.callback((read.channel, None))
        else:
            self._read_delay = 0.0 if any(values) else _READ_DELAY
            for read, value in zip(reads, values, strict=True):
                if value:
                    read.callback((read.channel, value))


def _in_chunks(verb: str, channels: Sequence[str]) -> list[tuple[str, ...]]:
    return [(verb, *channels[start : start + _CHUNK]) for start in range(0, len(channels), _CHUNK)]
