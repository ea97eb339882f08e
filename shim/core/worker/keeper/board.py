"""The board: memory in which workers and their keepers write what the probes report.

Each worker has a row of floats. Times are `time.monotonic()`, which a machine's processes share.
"""

import os
import struct
import time

(
    PID,
    LIMIT,  # Seconds without a beat after which the worker is stuck.
    READY,
    STOPPING,
    SLOTS,
    BUSY,
    SUPERVISOR_AT,  # The last beat. It is 0 while none is expected, and negated while it waits for Redis.
    LOOP_AT,
    PYTHON_AT,  # When any thread last ran, on the pools where a job may hold the GIL.
    ASKED_AT,  # Since when the keeper has waited for Redis, or 0.
    BACK_AT,  # When Redis last answered the keeper after being slow or away.
) = range(FIELDS := 11)

ROW = struct.Struct(f"{FIELDS}d")
MOST_ROWS = 1024
SIZE = MOST_ROWS * ROW.size

SLOW = 0.5
"""A Redis that takes this many seconds to answer is no longer the worker's fault."""


def read(descriptor: int) -> list[tuple[float, ...]]:
    return [row for row in ROW.iter_unpack(os.pread(descriptor, SIZE, 0)) if row[PID]]


class Reporter:
    """Writes what only the keeper knows of its worker."""

    def __init__(self, descriptor: int, row: int) -> None:
        self._descriptor = descriptor
        self._row = row
        self._asked_at = 0.0

    def note_stopping(self) -> None:
        self._write(STOPPING, 1)

    def note_asked(self) -> None:
        self._asked_at = self._asked_at or time.monotonic()
        self._write(ASKED_AT, self._asked_at)

    def note_answered(self) -> None:
        if (now := time.monotonic()) - self._asked_at > SLOW:
            self._write(BACK_AT, now)
        self._asked_at = 0.0
        self._write(ASKED_AT, 0)

    def _write(self, field: int, value: float) -> None:
        # A fault of the board's must not cost the lease. `contextlib` would make the keeper larger.
        try:  # noqa: SIM105
            os.pwrite(self._descriptor, struct.pack("d", value), self._row * ROW.size + 8 * field)
        except OSError:
            pass
