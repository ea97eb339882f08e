"""The keeper's loop: renew while the worker runs, and recover its jobs once it has died."""

from __future__ import annotations

import _socket
import os
import select
import time

from . import process
from .channel import Channel, is_ready
from .client import Client

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import TypedDict

    from shim.core.redis.store import ScriptCall

    from .board import Reporter

    class Orders(TypedDict):
        pid: int
        session: int
        worker: str
        interval: float
        row: int | None
        logs_json: bool
        renew: ScriptCall
        recover: ScriptCall


CHANNEL, TETHER, BOARD = 0, 3, 4
"""The keeper's descriptors. The worker and all its forks hold the other end of the tether."""

_PAUSE = 0.25
# After this long a death is left for the lease to show.
_REPORT_PATIENCE = 5.0


def main(has_board: bool) -> None:
    if not has_board:
        os.closerange(BOARD, BOARD + 1)
    # The `socket` module would make the process half as large again.
    keep(_socket.socket(fileno=CHANNEL), TETHER, _socket, BOARD if has_board else None)


def keep(end: _socket.socket, tether: int, sockets: ModuleType, board: int | None = None) -> None:
    """Returns once the worker has dismissed its keeper, or is gone. `sockets` opens its connections."""
    client = Client(sockets)
    try:
        _Loop(Channel(end), tether, client, board).run()
    finally:
        client.close()
        end.close()
        os.close(tether)
        if board is not None:
            os.close(board)


class _Loop:
    def __init__(self, channel: Channel, tether: int, client: Client, board: int | None) -> None:
        self._board = board
        self._reporter: Reporter | None = None
        self._channel = channel
        self._tether = tether
        self._client = client
        self._orders: Orders | None = None
        self._contact = (0, 0)
        """By Redis's clock: the last renewal, and since when renewals have followed without a gap."""
        self._renew_at = 0.0
        self._is_tethered = True
        self._is_stopping = self._is_dismissed = False

    def run(self) -> None:
        self._channel.offer("started", os.getpid())
        while True:
            self._listen(self._renew_at - time.monotonic() if self._orders else 1.0)
            if self._is_dismissed:
                return
            if not (self._channel.is_open and self._is_tethered):
                break
            if self._orders and time.monotonic() >= self._renew_at:
                state = process.state_of(self._orders["pid"])
                if state == process.DEAD:
                    break
                wait = self._renew(self._orders) if state == process.RUNNING else _PAUSE
                self._renew_at = time.monotonic() + wait
        if self._orders:
            self._report_death(self._orders)

    def _listen(self, seconds: float) -> None:
        poll = select.poll()
        for descriptor in (self._channel.socket.fileno(), self._tether):
            poll.register(descriptor, select.POLLIN)
        poll.poll(max(seconds, 0) * 1000)
        for kind, value in self._channel.read():
            if kind == "route":
                self._client.follow(value)
            elif kind == "orders":
                self._orders = value
                if self._board is not None:
                    from .board import Reporter

                    self._reporter = Reporter(self._board, value["row"])
            elif kind == "dismissed":
                self._is_dismissed = True
        self._read_tether()

    def _read_tether(self) -> None:
        """Whatever is written to it says that the worker was told to stop."""
        while self._is_tethered and is_ready(self._tether):
            if not os.read(self._tether, 2**16):
                self._is_tethered = False
            elif not self._is_stopping:
                self._is_stopping, self._renew_at = True, 0.0
                if self._reporter:
                    self._reporter.note_stopping()

    def _renew(self, orders: Orders) -> float:
        """Returns the seconds until the next renewal."""
        if self._reporter:
            self._reporter.note_asked()
        try:
            reply = self._client.run(orders["renew"], *self._contact, int(self._is_stopping))
        except OSError as error:
            self._channel.offer("failed", f"{type(error).__name__}: {error}")
            return _PAUSE
        if self._reporter:
            self._reporter.note_answered()
        now, since, reap_at, reaped = reply
        self._contact = (now, since)
        self._channel.offer("renewed", reaped)
        return float(min(max(reap_at - now, 0) / 1000, orders["interval"]))

    def _report_death(self, orders: Orders) -> None:
        """A repeat must not start while any process of the worker could still be running the job.

        A worker that lives has closed the keeper's descriptors, and starts another keeper.
        """
        give_up_at, is_dead = time.monotonic() + _REPORT_PATIENCE, False
        while time.monotonic() < give_up_at:
            if not is_dead and (is_dead := process.state_of(orders["pid"]) == process.DEAD):
                process.end_descendants(orders["pid"], orders["session"])
            self._read_tether()
            if self._is_tethered or not is_dead:
                time.sleep(0.02)
                continue
            try:
                jobs = self._client.run(orders["recover"], "stopped:" if self._is_stopping else "lost:")
            except OSError:
                time.sleep(_PAUSE)
                continue
            if jobs:
                _say(f"Worker {orders['worker']} died. Recovered its {jobs} running jobs", orders)
            return


def _say(text: str, orders: Orders) -> None:
    if orders["logs_json"]:
        import json

        now = time.strftime("%Y-%m-%dT%H:%M:%S.000+00:00", time.gmtime())
        source = {"worker": orders["worker"], "pid": orders["pid"]}
        text = json.dumps({"time": now, "level": "ERROR", "logger": "shim", "message": text, **source})
    os.write(2, f"{text}\n".encode())
