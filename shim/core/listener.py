"""Wakes waiters when a channel gets a message. One connection and thread serve a whole process."""

import asyncio
import contextlib
import queue
import selectors
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import redis

from shim.core.link import Link, pack_command
from shim.core.outage import FAILURES

_QUIET = 10.0
_OUTAGE_PATIENCE = 30.0

Notice = tuple[str, bytes | None]
"""A channel and its message. None says that messages may have been missed, so read the state again."""
Callback = Callable[[Notice], object]


class Subscription:
    """One pub/sub connection, for a caller that waits on its socket."""

    def __init__(self, link: Link) -> None:
        self._connection: Any = link.connect()
        self._fileno: int = self._connection._get_socket().fileno()
        try:
            # A server that is still loading takes subscriptions, but would fail the reads that follow them.
            self.send("PING")
            self._connection.read_response()
        except BaseException:
            self.close()
            raise
        self._heard_at = time.monotonic()
        self._pinged = False

    def fileno(self) -> int:
        return self._fileno

    def send(self, *command: str) -> None:
        self._require_connected()
        self._connection.send_packed_command((pack_command(command),), check_health=False)

    def subscribe_and_wait(self, channel: str) -> None:
        self.send("SUBSCRIBE", channel)
        self._connection.read_response()

    def read(self) -> list[Notice]:
        """What has arrived, without waiting. Raises if the connection is broken or has gone silent."""
        self._require_connected()
        notices: list[Notice] = []
        while len(notices) < 500 and self._connection.can_read(0):
            reply = self._connection.read_response()
            self._heard_at, self._pinged = time.monotonic(), False
            if reply[0] in (b"message", b"subscribe"):
                notices.append((reply[1].decode(), reply[2] if reply[0] == b"message" else None))
        if time.monotonic() - self._heard_at >= _QUIET:
            if self._pinged:
                raise redis.TimeoutError("The subscription has gone silent")
            self._heard_at, self._pinged = time.monotonic(), True
            self.send("PING")
        return notices

    def _require_connected(self) -> None:
        # redis-py would reconnect silently, without the subscriptions.
        if not self._connection.is_connected:
            raise redis.ConnectionError("The subscription was closed")

    def close(self) -> None:
        self._connection.disconnect()


class Listener:
    def __init__(self, link: Link) -> None:
        self._link = link
        # Also keeps two threads out of the connection, which TLS cannot bear.
        self._lock = threading.RLock()
        self._callbacks: dict[str, set[Callback]] = {}
        self._subscription: Subscription | None = None
        self._listening = False

    @contextlib.contextmanager
    def watch(self, *channels: str) -> Iterator[Callable[[float | None], Notice | None]]:
        """Gives `receive(timeout)`, which returns None on a timeout. A None message comes first."""
        inbox: queue.SimpleQueue[Notice] = queue.SimpleQueue()

        def receive(timeout: float | None) -> Notice | None:
            try:
                return inbox.get(timeout=None if timeout is None else max(timeout, 0))
            except queue.Empty:
                return None

        with self.subscribed(channels, inbox.put):
            yield receive

    @contextlib.contextmanager
    def awatch(self, *channels: str) -> Iterator[asyncio.Queue[Notice]]:
        inbox: asyncio.Queue[Notice] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def deliver(notice: Notice) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(inbox.put_nowait, notice)

        with self.subscribed(channels, deliver):
            yield inbox

    @contextlib.contextmanager
    def subscribed(self, channels: Iterable[str], callback: Callback) -> Iterator[None]:
        """The callback runs on the listener's thread, and must neither block nor raise."""
        channels = dict.fromkeys(channels)
        with self._lock:
            for channel in channels:
                self._callbacks.setdefault(channel, set()).add(callback)
            self._send("SUBSCRIBE", list(channels))
            if not self._listening:
                self._listening = True
                threading.Thread(target=self._listen, name="shim-listener", daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                for channel in channels:
                    self._callbacks[channel].discard(callback)
                unwanted = [channel for channel in channels if not self._callbacks[channel]]
                for channel in unwanted:
                    del self._callbacks[channel]
                self._send("UNSUBSCRIBE", unwanted)

    def _send(self, verb: str, channels: list[str]) -> None:
        # After a failure the thread connects again, and subscribes to all that is wanted by then.
        with contextlib.suppress(*FAILURES):
            for start in range(0, len(channels) if self._subscription else 0, 1000):
                assert self._subscription
                self._subscription.send(verb, *channels[start : start + 1000])

    def _listen(self) -> None:
        down_since = time.monotonic()
        while self._is_wanted():
            try:
                subscription = Subscription(self._link)
            except FAILURES:
                self._link.address.forget_redirect()
            else:
                self._use(subscription)
                down_since = time.monotonic()
            if time.monotonic() - down_since > _OUTAGE_PATIENCE:
                # Each waiter's own read then fails, and tells its caller why.
                down_since = time.monotonic()
                self._have_all_look()
            time.sleep(0.1)

    def _use(self, subscription: Subscription) -> None:
        try:
            self._relay(subscription)
        except redis.ResponseError:
            # A channel is forbidden, so the waiters poll.
            self._have_all_look()
        except FAILURES:
            pass
        finally:
            with self._lock:
                self._subscription = None
                subscription.close()

    def _have_all_look(self) -> None:
        self._deliver([(channel, None) for channel in self._callbacks.copy()])

    def _is_wanted(self) -> bool:
        with self._lock:
            self._listening = bool(self._callbacks)
            return self._listening

    def _relay(self, subscription: Subscription) -> None:
        with self._lock:
            self._subscription = subscription
            self._send("SUBSCRIBE", list(self._callbacks))
        with selectors.DefaultSelector() as selector:
            selector.register(subscription, selectors.EVENT_READ)
            while True:
                with self._lock:
                    notices = subscription.read()
                self._deliver(notices)
                if len(notices) < 500 and not selector.select(_QUIET):
                    with self._lock:
                        if not self._callbacks:
                            return

    def _deliver(self, notices: list[Notice]) -> None:
        with self._lock:
            calls = [(call, notice) for notice in notices for call in self._callbacks.get(notice[0], ())]
        for call, notice in calls:
            call(notice)
