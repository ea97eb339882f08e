"""The history of attempts, sent with an exchange each second. A killed worker loses that second."""

import time
from collections import defaultdict

import msgpack

from shim.core.effects import Add, Append, Effect
from shim.core.history import FEED, TOTALS
from shim.core.worker.attempt import Attempt
from shim.core.worker.outcome import Outcome

INTERVAL = 1.0

_BATCH = 100
_BATCHES_KEPT = 1000
_KEEP = 7 * 86400.0


class Journal:
    def __init__(self, consumer: str) -> None:
        self._consumer = consumer
        self._entries: list[tuple[str, str, str, str, int, float, float, float, str]] = []
        self._written_at = 0.0

    def add(self, attempt: Attempt, outcome: Outcome) -> None:
        job, took = attempt.delivery, time.monotonic() - attempt.started
        self._entries.append(
            (
                job.id,
                job.name,
                job.queue,
                outcome.state,
                job.attempt,
                job.due,
                attempt.claimed_at,
                took,
                outcome.reason,
            )
        )

    def due_in(self) -> float | None:
        if not self._entries:
            return None
        return (
            0.0 if len(self._entries) >= _BATCH else max(self._written_at + INTERVAL - time.monotonic(), 0.0)
        )

    def drain(self) -> list[Effect]:
        entries, self._entries, self._written_at = self._entries, [], time.monotonic()
        totals: dict[tuple[str, str], float] = defaultdict(float)
        for _, name, _, state, _, due, started, took, _ in entries:
            totals[name, state] += 1
            totals[name, "wait_ms"] += (started - due) * 1000
            totals[name, "run_ms"] += took * 1000
        return [
            Append(FEED, msgpack.packb([self._consumer, entries]), _BATCHES_KEPT, _KEEP),
            *(Add(TOTALS, f"{name}\t{field}", round(sum), _KEEP) for (name, field), sum in totals.items()),
        ]
