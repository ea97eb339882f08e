"""Messages between a worker and its keeper. They hold passwords, which a command line would show."""

from __future__ import annotations

import marshal
import select

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket
    from typing import Any


def is_ready(descriptor: int, event: int = select.POLLIN) -> bool:
    """Also true once the other end has closed."""
    poll = select.poll()
    poll.register(descriptor, event)
    return bool(poll.poll(0))


class Channel:
    def __init__(self, end: socket) -> None:
        self.socket = end
        self.is_open = True
        self._received = b""

    def send(self, kind: str, value: Any = None) -> None:
        data = marshal.dumps((kind, value))
        try:
            self.socket.sendall(len(data).to_bytes(4) + data)
        except OSError:
            self.is_open = False

    def offer(self, kind: str, value: Any = None) -> None:
        """Send a short message, unless the other end is so far behind that this would have to wait."""
        if is_ready(self.socket.fileno(), select.POLLOUT):
            self.send(kind, value)

    def read(self) -> list[tuple[str, Any]]:
        """The messages that have arrived whole. It does not wait."""
        while self.is_open and is_ready(self.socket.fileno()):
            try:
                data = self.socket.recv(2**16)
            except OSError:
                data = b""
            self._received += data
            self.is_open = bool(data)
        messages = []
        while len(self._received) >= (end := 4 + int.from_bytes(self._received[:4])):
            messages.append(marshal.loads(self._received[4:end]))
            self._received = self._received[end:]
        return messages
