"""A debugger for a task, which has no terminal: `set_trace()` waits for `telnet` or `nc` to connect."""

import errno
import os
import socket
import sys
from pdb import Pdb
from types import FrameType
from typing import TextIO

from shim.compat.utils.log import current_process_index

__all__ = ["CELERY_RDB_HOST", "CELERY_RDB_PORT", "DEFAULT_PORT", "Rdb", "debugger", "set_trace"]

DEFAULT_PORT = 6899
CELERY_RDB_HOST = os.environ.get("CELERY_RDB_HOST") or "127.0.0.1"
CELERY_RDB_PORT = int(os.environ.get("CELERY_RDB_PORT") or DEFAULT_PORT)


class Rdb(Pdb):
    """One session. It ends, and the task goes on, at `continue`, `quit` or a closed connection."""

    def __init__(
        self,
        host: str = CELERY_RDB_HOST,
        port: int = CELERY_RDB_PORT,
        port_search_limit: int = 100,
        port_skew: int = 0,
        out: TextIO | None = None,
    ) -> None:
        self.out = out or sys.stdout
        listener, self.port = self.get_avail_port(host, port, port_search_limit, port_skew)
        with listener:
            self.say(f"The debugger is waiting. Connect with: telnet {host} {self.port}")
            client, _ = listener.accept()
        with client:  # The streams keep the connection open.
            reader, writer = client.makefile("r", encoding="utf-8"), client.makefile("w", encoding="utf-8")
        self.active = True
        super().__init__(stdin=reader, stdout=writer, nosigint=True)

    def get_avail_port(
        self, host: str, port: int, search_limit: int = 100, skew: int = 0
    ) -> tuple[socket.socket, int]:
        first = port + skew + (current_process_index(base=1) or 0)
        for candidate in range(first, first + search_limit):
            try:
                return socket.create_server((host, candidate)), candidate
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        raise OSError(f"The {search_limit} ports from {first} are taken. Set CELERY_RDB_PORT to another.")

    def say(self, m: str) -> None:
        print(m, file=self.out, flush=True)

    def do_continue(self, arg: str) -> bool:
        self.clear_all_breaks()  # Nobody would be there to answer them.
        self.set_continue()
        self.stdin.close()
        self.stdout.close()
        self.active = False
        return True

    do_c = do_cont = do_quit = do_q = do_exit = do_EOF = do_continue


_session: Rdb | None = None


def debugger() -> Rdb:
    """The session in progress, or a new one."""
    global _session
    if _session is None or not _session.active:
        _session = Rdb()
    return _session


def set_trace(frame: FrameType | None = None) -> None:
    debugger().set_trace(frame or sys._getframe(1))
