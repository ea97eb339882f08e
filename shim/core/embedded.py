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
import redis

from shim.core.errors import ConfigError

try:
    import lupa  # type: ignore[import-untyped]  # noqa: F401
    from fakeredis import FakeServer
    from fakeredis._clients._tcp_server import encode_reply
    from fakeredis._socket._fakesocket import FakeSocket
except ImportError as error:
    raise ConfigError("memory:// needs the `embedded` extra: pip install 'fakeredis[lua]'.") from error

_lock = threading.Lock()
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
    with _lock:
        if owner not in engines:
            engines[owner] = Engine()
        return engines[owner]  # type: ignore[no-any-return]


def serve(listening: socket.socket) -> None:
    """Answer as a Redis until the socket is shut down."""
    server = FakeServer()
    connections: weakref.WeakSet[socket.socket] = weakref.WeakSet()
    with contextlib.suppress(OSError):
        while True:
            connection, _ = listening.accept()
            connections.add(connection)
            if connection.family != socket.AF_UNIX:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=_Session(server, connection).read, daemon=True).start()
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

    def __init__(self, server: FakeServer, connection: socket.socket) -> None:
        self._server: Any = server
        self._connection = connection
        self._fake: Any = FakeSocket(server, db=0, client_class=redis.Redis, lua_modules=None)
        self._replies: Any = self._fake.responses
        self._commands: queue.SimpleQueue[list[bytes] | None] = queue.SimpleQueue()

    def read(self) -> None:
        for duty in (self._execute, self._write):
            threading.Thread(target=duty, daemon=True).start()
        reader = hiredis.Reader()
        with contextlib.suppress(OSError):
            while data := self._connection.recv(1 << 20):
                reader.feed(data)
                while command := reader.gets():
                    self._commands.put(command)
        self._commands.put(None)
        with self._server.lock:
            # Or its BZPOPMIN would swallow a marker that is meant for the living.
            self._fake._unblock_reason = b"timeout"
            for db in self._server.dbs.values():
                db.condition.notify_all()

    def _execute(self) -> None:
        while command := self._commands.get():
            if command[0].upper() == b"EVAL" and command[1].startswith(b"#!"):
                # fakeredis has no script flags.
                sha = hashlib.sha1(command[1], usedforsecurity=False).hexdigest().encode()
                command[1] = self._server.script_cache[sha] = b"--" + command[1]
            self._fake._process_command(command)
        self._fake.close()
        self._replies.put(self)

    def _write(self) -> None:
        with self._connection, contextlib.suppress(OSError):
            while (reply := self._replies.get()) is not self:
                if isinstance(reply, redis.exceptions.NoScriptError):
                    self._connection.sendall(b"-NOSCRIPT No matching script\r\n")
                else:
                    self._connection.sendall(encode_reply(reply, self._fake._client_info.protocol_version))
