"""How many jobs of each name a worker has run, in memory that its processes share."""

from __future__ import annotations

import mmap
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shim.core.interface.queue import Outcome
    from shim.core.interface.runner import Attempt

_ROWS = 1024  # A page that is never written takes no memory.


class JobCounts:
    """Make it before the fork. Each child counts in a row of its own."""

    def __init__(self, names: Iterable[str]) -> None:
        self._columns = {name: column for column, name in enumerate(dict.fromkeys(names))}
        self._width = len(self._columns)
        self._counts = memoryview(mmap.mmap(-1, 8 * (1 + self._width * _ROWS))).cast("Q")
        self._start = 0
        self.rows = 1
        self._late: Counter[str] = Counter()

    def make_room(self, children: int) -> None:
        self.rows = min(max(self.rows, children), _ROWS)

    def use_row(self, index: int) -> None:
        self._start = index % _ROWS * self._width

    def count(self, attempt: Attempt, outcome: Outcome) -> None:
        if outcome.state and outcome.state != "aborted":
            column = self._columns.get(attempt.name)
            if column is None:
                self._late[attempt.name] += 1
            else:
                self._counts[self._start + column] += 1

    def totals(self) -> Counter[str]:
        used = self._counts[: self._width * self.rows]
        counted = {name: sum(used[column :: self._width]) for name, column in self._columns.items()}
        return Counter(counted) + self._late
