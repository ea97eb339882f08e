"""One worker's row of the board: whether it is ready, and the beats that show that it is not stuck."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from shim.core.worker.keeper import board

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from shim.core.worker.health.port import HealthPort


class Vitals:
    def __init__(self, port: "HealthPort", row: int, limit: float) -> None:
        self.port, self.row, self.limit = port, row, limit
        self._pid = os.getpid()
        self._interval = min(limit / 8, 0.5)
        self._beating: dict[int, int] = {}
        """For each thread or greenlet that beats, its field."""
        self._load: Callable[[], tuple[int, int]] = lambda: (0, 0)
        self._has_ended = False
        self._set(board.LIMIT, limit)
        self._set(board.PID, self._pid)

    def _set(self, field: int, value: float) -> None:
        self.port.cells[self.row * board.FIELDS + field] = value

    def _get(self, field: int) -> float:
        return self.port.cells[self.row * board.FIELDS + field]

    def note_ready(self, load: Callable[[], tuple[int, int]]) -> None:
        """`load` gives the running jobs and the slots. A start may take any time, so beats count from now."""
        self._load = load
        self._set(board.READY, 1)
        self._count_jobs()
        self._set(board.SUPERVISOR_AT, time.monotonic())

    def note_stopping(self) -> None:
        self._set(board.STOPPING, 1)

    def note_end(self) -> None:
        """What is left is the application's shutdown, which may take any time."""
        self._has_ended = True
        self.note_stopping()
        self._set(board.LIMIT, float("inf"))

    def _beat(self, field: int) -> None:
        if self._get(board.READY):
            self._beating[threading.get_ident()] = field
            self._set(field, time.monotonic())

    def _count_jobs(self) -> None:
        for field, count in zip((board.BUSY, board.SLOTS), self._load(), strict=True):
            self._set(field, count)

    def beat(self) -> float:
        """A duty of the supervisor's."""
        self._beat(board.SUPERVISOR_AT)
        self._count_jobs()
        return self._interval

    def watch(self, loop: "AbstractEventLoop") -> None:
        """Call it on the loop, before any job can block that."""
        if not self._has_ended:
            self._beat(board.LOOP_AT)
            loop.call_later(self._interval, self.watch, loop)

    def allow_for_the_gil(self) -> None:
        """For pools whose jobs are threads beside the supervisor: one that holds the GIL is only busy."""
        self._set(board.PYTHON_AT, time.monotonic())
        threading.Thread(target=self._witness, name="shim-health", daemon=True).start()

    def _witness(self) -> None:
        while not self._has_ended:
            time.sleep(self._interval)
            now = time.monotonic()
            if now - self._get(board.PYTHON_AT) > 3 * self._interval and self._get(board.SUPERVISOR_AT) > 0:
                self._set(board.SUPERVISOR_AT, now)
            self._set(board.PYTHON_AT, now)

    @contextlib.contextmanager
    def waiting_for_redis(self) -> Iterator[None]:
        """The time that the block takes does not count as being stuck."""
        field = self._beating.get(threading.get_ident())
        if field is None or os.getpid() != self._pid or (last := self._get(field)) <= 0:
            yield
            return
        silence = time.monotonic() - last
        self._set(field, -last)
        try:
            yield
        finally:
            self._set(field, time.monotonic() - silence)
