"""The patterns among a worker's queues. `app.amqp.queues` holds only real queues, as on Celery."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from shim.core.interface.queue import Selection, selection
from shim.interop.bindings import PRIVATE_QUEUES

if TYPE_CHECKING:
    from shim.interop.worker.protocols import QueueSelection


class QueuePatterns:
    """A declared queue that a pattern matches is also selected by name, so that its bindings count."""

    def __init__(self, queues: QueueSelection) -> None:
        self._queues = queues
        self.patterns: list[str] = []
        self._excluded: list[str] = []

    def is_pattern(self, entry: str) -> bool:
        """The name of a declared queue is never one."""
        return selection.is_pattern(entry) and not self._queues.get(entry)

    def names_in(self, entries: Sequence[str]) -> list[str]:
        return [selection.plain(entry) for entry in entries if not self.is_pattern(entry)]

    def apply(self, include: Sequence[str], exclude: Sequence[str]) -> None:
        """Finish `-Q` and `-X`, once the names in them have been selected."""
        if include and not self.names_in(include):
            self._queues.deselect(list(filter(self._is_shared, self._queues.consume_from)))
        for pattern in filter(self.is_pattern, include):
            self.add(pattern)
        for entry in exclude:
            self.remove(entry)

    def add(self, pattern: str) -> None:
        self.patterns = list(dict.fromkeys([*self.patterns, pattern]))
        self._excluded = [entry for entry in self._excluded if entry != pattern]
        for name in Selection(self._entries([pattern])).among(list(self._queues)):
            self._queues.select_add(self._queues[name])

    def remove(self, entry: str) -> None:
        """Stop serving a queue, or all that a pattern matches."""
        entry = entry if self.is_pattern(entry) else selection.exact(selection.plain(entry))
        self._queues.deselect([name for name in self._queues.consume_from if selection.fits(entry, name)])
        if entry in self.patterns:
            self.patterns.remove(entry)
        elif self.patterns and entry not in self._excluded:
            self._excluded.append(entry)

    def entries(self, names: Sequence[str]) -> list[str]:
        """All that the worker serves, for the core."""
        return [*map(selection.exact, names), *(self._entries(self.patterns) if self.patterns else ())]

    def _entries(self, patterns: Sequence[str]) -> list[str]:
        return [*patterns, *map(selection.exclusion, (*self._excluded, *PRIVATE_QUEUES))]

    @staticmethod
    def _is_shared(name: str) -> bool:
        return not name.endswith(".dq2")  # `worker_direct` selected this worker's own.
