"""The health port, and the process that serves it.

That process is apart from the keeper that holds the lease. So it can start before the app is imported,
serve several workers, and answer while a renewal waits for Redis, and no client can delay the lease.
"""

import errno
import mmap
import os
import posix
import socket
import time

from shim.core.errors import ConfigError
from shim.core.logs import log
from shim.core.worker.health.vitals import Vitals
from shim.core.worker.keeper import board, program
from shim.core.worker.keeper.channel import is_ready
from shim.core.worker.keeper.spawn import Descriptor, has_interpreter, spawn
from shim.core.worker.os import fork

# The server of a worker that has just ended needs a moment to follow it.
_BIND_PATIENCE = 1.0
_TEND_EVERY = 0.5

_open: dict[tuple[int, str, int], "HealthPort"] = {}


def open_port(port: int, host: str | None = None) -> "HealthPort":
    """The command opens it before the app is imported, and the worker then gets the same one."""
    key = (os.getpid(), (host or "").strip().strip("[]"), port)
    if key not in _open:
        _open[key] = HealthPort(*key[1:])
    return _open[key]


class HealthPort:
    def __init__(self, host: str, port: int) -> None:
        if type(port) is not int or not 0 < port < 2**16:
            raise ConfigError(f"--health-port must be a whole number from 1 to 65535, not {port!r}.")
        if not has_interpreter():
            raise ConfigError("--health-port needs a Python interpreter to start, and this program has none.")
        self._host, self._port = host, port
        self._owner = os.getpid()
        self._new_board(bytes(board.SIZE))
        self._serve()

    def _new_board(self, content: bytes) -> None:
        self.descriptor = Descriptor(_nameless_file())
        os.write(self.descriptor.number, content)
        self.cells = memoryview(mmap.mmap(self.descriptor.number, board.SIZE)).cast("d")

    def _serve(self) -> None:
        """This process keeps no copy of the socket, so no child can inherit it."""
        with self._listen() as listener:
            theirs, ours = (end.detach() for end in socket.socketpair())
            fork.keep_from_children(ours)
            self._tether = Descriptor(ours)
            given = {program.TETHER: theirs, program.BOARD: self.descriptor.number}
            try:
                spawn({program.CHANNEL: listener.fileno(), **given}, "probes")
            finally:
                posix.close(theirs)

    def _listen(self) -> socket.socket:
        both = not self._host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in self._host else socket.AF_INET
        give_up_at = time.monotonic() + _BIND_PATIENCE
        while True:
            try:
                return socket.create_server((self._host, self._port), family=family, dualstack_ipv6=both)
            except OSError as error:
                if error.errno != errno.EADDRINUSE or time.monotonic() > give_up_at:
                    raise ConfigError(
                        f"Cannot serve health probes on port {self._port}: {error.strerror}. "
                        "Change --health-port or --health-host."
                    ) from None
            time.sleep(0.05)

    def expect(self, workers: int) -> None:
        """Call it before forking several workers, so that the port is ready only once they all are."""
        if workers > board.MOST_ROWS:
            raise ConfigError(f"One --health-port serves up to {board.MOST_ROWS} workers, not {workers}.")
        for row in range(workers):
            self.cells[row * board.FIELDS + board.PID] = self._owner

    def vitals(self, row: int, limit: float) -> Vitals:
        return Vitals(self, row, limit)

    def tend(self) -> float:
        """Replace the server if it has ended. Returns when to look again."""
        is_intact = self._tether.is_intact() and self.descriptor.is_intact()
        if os.getpid() != self._owner or (is_intact and not is_ready(self._tether.number)):
            return _TEND_EVERY
        log.warning("The process that serves the health port has ended. Starting another")
        self._cut()
        if not self.descriptor.is_intact():
            self._abandoned = self.cells  # Collecting it would close a number that is now another file's.
            self._new_board(self.cells.tobytes())
        try:
            self._serve()
        except (ConfigError, OSError) as error:
            log.error("%s", error)
            return 20 * _TEND_EVERY
        return _TEND_EVERY

    def _cut(self) -> None:
        if self._tether.is_intact():
            fork.cut(self._tether.number)
        else:
            fork.forget(self._tether.number)

    def close(self) -> None:
        if _open.pop((os.getpid(), self._host, self._port), None):
            self._cut()
            self.descriptor.close()


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):  # A container may have no folder that it can write to.
        return os.memfd_create("shim-health")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
