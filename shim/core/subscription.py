"""One pub/sub connection, for a caller that waits on its socket."""

import time
from typing import Any

import redis

from shim.core.link import Link, pack_command

QUIET = 10.0
MOST_NOTICES = 500

Notice = tuple[str, bytes | None]
"""A channel and its message. None says that messages may have been missed, so read the state again."""


class Subscription:
    def __init__(self, link: Link) -> None:
        # In RESP3 a subscriber may also read keys.
        self._connection: Any = link.connect(protocol=3)
        self._fileno: int = self._connection._get_socket().fileno()
        try:
            # A server that is still loading takes subscriptions, but would fail the reads that follow them.
            self.send(("PING",))
            self._connection.read_response()
        except BaseException:
            self.close()
            raise
        self._heard_at = time.monotonic()
        self._probed = False

    def fileno(self) -> int:
        return self._fileno

    def send(self, *commands: tuple[str, ...]) -> None:
        self._require_connected()
        self._connection.send_packed_command((b"".join(map(pack_command, commands)),), check_health=False)

    def subscribe_and_wait(self, channel: str) -> None:
        self.send(("SUBSCRIBE", channel))
        self._connection.read_response(push_request=True)

    def read(self) -> list[Notice]:
        """What has arrived, without waiting. Raises if the connection is broken or has gone silent.

        A confirmation has no message, and the answer to a GET has no channel.
        """
        self._require_connected()
        notices: list[Notice] = []
        while len(notices) < MOST_NOTICES and self._connection.can_read(0):
            reply = self._connection.read_response(push_request=True)
            self._heard_at, self._probed = time.monotonic(), False
            if not isinstance(reply, list):
                notices.append(("", reply or b""))
            elif reply[0] in (b"message", b"subscribe"):
                notices.append((reply[1].decode(), reply[2] if reply[0] == b"message" else None))
        if time.monotonic() - self._heard_at >= QUIET:
            if self._probed:
                raise redis.TimeoutError("The subscription has gone silent")
            self._heard_at, self._probed = time.monotonic(), True
            # Unlike PING's, this answer cannot be taken for a key's value.
            self.send(("UNSUBSCRIBE", ""))
        return notices

    def _require_connected(self) -> None:
        # redis-py would reconnect silently, without the subscriptions.
        if not self._connection.is_connected:
            raise redis.ConnectionError("The subscription was closed")

    def close(self) -> None:
        self._connection.disconnect()
