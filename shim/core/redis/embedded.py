"""The engine behind `memory://`: fakeredis, running the same Lua, in threads of this process.

It listens on a private Unix socket, so connections, forks and waiters work as they do with a real Redis.
"""

import contextlib
import hashlib
import os
import queue
import shutil
import socket
import tempfile
import threading
import weakref
from typing import Any

import hiredis

from shim.core.errors import ConfigError
from shim.core.redis import driver

try:
    import lupa  # type: ignore[import-untyped]  # noqa: F401
    from fakeredis import FakeRedis, FakeServer
except ImportError as error:
    raise ConfigError("memory:// needs the `embedded` extra: pip install 'fakeredis[lua]'.") from error

_named: dict[str, "Engine"] = {}
_anonymous: "weakref.WeakKeyDictionary[object, Engine]" = weakref.WeakKeyDictionary()


class Engine:
    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="shim-")
        self.path = os.path.join(folder, "engine")
        listening = socket.create_server(self.path, family=socket.AF_UNIX, backlog=1024)
        threading.Thread(target=serve, args=(listening,), name="shim-engine", daemon=True).start()
        self.close = weakref.finalize(self, _close, listening, folder, os.getpid())


def engine(owner: object) -> Engine:
    """`memory://name` is shared within the process. A bare `memory://` belongs to its one app."""
    engines: Any = _named if isinstance(owner, str) else _anonymous
    # Callers that race each make one, and the losers' are closed as they are collected.
    return engines.get(owner) or engines.setdefault(owner, Engine())  # type: ignore[no-any-return]


def serve(listening: socket.socket) -> None:
    """Answer as a Redis until the socket is shut down."""
    server = FakeServer()
    digests: dict[bytes, bytes] = {}
    connections: weakref.WeakSet[socket.socket] = weakref.WeakSet()
    with contextlib.suppress(OSError):
        while True:
            connection, _ = listening.accept()
            connections.add(connection)
            if connection.family != socket.AF_UNIX:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=_Session(server, digests, connection).read, daemon=True).start()
    for connection in connections:
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def _close(listening: socket.socket, folder: str, pid: int) -> None:
    if os.getpid() == pid:
        with listening, contextlib.suppress(OSError):
            listening.shutdown(socket.SHUT_RDWR)
        shutil.rmtree(folder, ignore_errors=True)


class _Session:
    """One client. Reading has its own thread, to notice a client that leaves in mid-block."""

    def __init__(self, server: FakeServer, digests: dict[bytes, bytes], connection: socket.socket) -> None:
        self._fake = driver.Relay(FakeRedis, server=server)
        # This maps each script that had flags to the digest under which fakeredis knows it without them.
        self._digests = digests
        self._connection = connection
        self._commands: queue.SimpleQueue[list[bytes] | None] = queue.SimpleQueue()
        self._has_left = False
        # An application's own redis-py client may ask for it.
        self._speaks_resp3 = False

    def read(self) -> None:
        threading.Thread(target=self._serve, daemon=True).start()
        reader = hiredis.Reader()
        with contextlib.suppress(OSError):
            while data := self._connection.recv(1 << 20):
                reader.feed(data)
                while command := reader.gets():
                    self._commands.put(command)
        self._has_left = True
        self._commands.put(None)

    def _serve(self) -> None:
        with self._connection, contextlib.closing(self._fake), contextlib.suppress(OSError):
            while command := self._commands.get():
                name = command[0].upper()
                if len(command) == 1 and name in (b"EVAL", b"EVALSHA", b"SUBSCRIBE"):
                    # This is how a client asks whether the command exists.
                    self._connection.sendall(b"-ERR wrong number of arguments\r\n")
                    continue
                self._fake.send(self._without_flags(name, command))
                if name in (b"SUBSCRIBE", b"PSUBSCRIBE"):
                    return self._serve_subscriber()
                reply = self._fake.read()
                if name == b"HELLO" and not isinstance(reply, Exception):
                    self._speaks_resp3 = command[1:2] == [b"3"]
                if self._has_left and name == b"BZPOPMIN" and isinstance(reply, list):
                    # A client that has left took a marker that was meant for a live one.
                    key, member, score = reply
                    self._fake.send([b"ZADD", key, score, member])
                self._connection.sendall(self._encode(reply))

    def _serve_subscriber(self) -> None:
        """Replies no longer match commands one for one, so they get a thread of their own."""
        pushing = threading.Thread(target=self._push, daemon=True)
        pushing.start()
        while command := self._commands.get():
            self._fake.send(command)
        self._fake.send([b"PING"])  # Its reply wakes that thread, to find that the client has left.
        pushing.join()

    def _push(self) -> None:
        with contextlib.suppress(OSError):
            while not self._has_left:
                self._connection.sendall(self._encode(self._fake.read(), b">"))

    def _without_flags(self, name: bytes, command: list[bytes]) -> list[bytes]:
        """fakeredis has no script flags, so their line becomes a comment."""
        if name == b"EVAL" and command[1].startswith(b"#!"):
            flagged, command[1] = command[1], b"--" + command[1]
            self._digests[_digest(flagged)] = _digest(command[1])
        elif name == b"EVALSHA":
            command[1] = self._digests.get(command[1], command[1])
        return command

    def _encode(self, reply: object, array: bytes = b"*") -> bytes:
        match reply:
            case None:
                return b"_\r\n" if self._speaks_resp3 else b"$-1\r\n"
            case Exception():
                return b"-%s\r\n" % " ".join(driver.error_text(reply).split()).encode()
            case int():
                return b":%d\r\n" % reply
            case float() if self._speaks_resp3:
                return b",%r\r\n" % reply
            case dict():
                parts = (self._encode(part) for pair in reply.items() for part in pair)
                return b"%%%d\r\n%s" % (len(reply), b"".join(parts))
            case list() | tuple() | set():
                kind = array if self._speaks_resp3 else b"*"
                return b"%s%d\r\n%s" % (kind, len(reply), b"".join(map(self._encode, reply)))
        data = reply if isinstance(reply, bytes) else str(reply).encode()
        return b"$%d\r\n%s\r\n" % (len(data), data)


def _digest(script: bytes) -> bytes:
    return hashlib.sha1(script, usedforsecurity=False).hexdigest().encode()
