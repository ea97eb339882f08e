"""The history of attempts, sent with an exchange each second. A killed worker loses that second."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgpack

from shim.core import history
from shim.core.effects import Add, Append, Effect
from shim.core.worker.attempt import Attempt
from shim.core.worker.outcome import Outcome

INTERVAL = 1.0

_BATCH = 200
_KEEP = 7 * 86400.0
_KEEP_PULSE = 25 * 3600.0
_LONGEST_PAYLOAD = 200
_LONGEST_TRACE = 6000
_SETBACK_BYTES = 8000

_Row = tuple[Any, ...]
"""The fields of a `history.Entry`."""


class Journal:
    def __init__(self, consumer: str) -> None:
        self._consumer = consumer
        self._successes: list[_Row] = []
        self._setbacks: list[_Row] = []
        self._written_at = self._setback_written_at = 0.0

    def add(self, attempt: Attempt, outcome: Outcome) -> None:
        job, state = attempt.delivery, outcome.state
        call: Any = attempt.summary
        if call is None and job.kind == "native":
            call = job.payload[:_LONGEST_PAYLOAD]
        started, took = attempt.claimed_at, time.monotonic() - attempt.started
        row: _Row = (job.id, job.name, job.queue, state, attempt.attempt, job.due, started, took, call)
        if job.member_of or job.waits_on or job.fate or state != "succeeded":
            row += (job.member_of[0] if job.member_of else "", job.waits_on or "", job.fate.value)
        if state == "succeeded":
            self._successes.append(row)
        else:
            self._setbacks.append((*row, outcome.reason, attempt.trace[-_LONGEST_TRACE:]))

    def due_in(self) -> float | None:
        count = len(self._successes) + len(self._setbacks)
        if not count:
            return None
        # A setback does not wait behind successes: the slot's next job may keep it busy for hours.
        last = self._setback_written_at if self._setbacks else self._written_at
        return 0.0 if count >= _BATCH else max(last + INTERVAL - time.monotonic(), 0.0)

    def drain(self) -> list[Effect]:
        successes, setbacks, self._successes, self._setbacks = self._successes, self._setbacks, [], []
        self._written_at = time.monotonic()
        effects: list[Effect] = []
        if size := len(successes):
            feed = history.SMALL if size <= 4 else history.MEDIUM if size <= 32 else history.LARGE
            effects.append(self._append(feed, successes))
        if setbacks:
            self._setback_written_at = self._written_at
            effects += (self._append(history.SETBACKS, rows) for rows in _chunks(setbacks))
        return [*effects, *_counts(successes + setbacks)]

    def _append(self, feed: history.Feed, rows: list[_Row]) -> Append:
        batch = msgpack.packb([self._consumer, rows], unicode_errors="surrogatepass")
        return Append(feed.name, batch, feed.batches_kept, _KEEP)


def _chunks(setbacks: list[_Row]) -> Iterator[list[_Row]]:
    """Of a bounded size, which bounds the feed's."""
    start = size = 0
    for end, (*_, reason, trace) in enumerate(setbacks, 1):
        size += len(reason) + len(trace) + _LONGEST_PAYLOAD
        if size >= _SETBACK_BYTES or end == len(setbacks):
            yield setbacks[start:end]
            start, size = end, 0


def _counts(rows: list[_Row]) -> Iterator[Add]:
    groups: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        sums = groups.get((row[1], row[3])) or groups.setdefault((row[1], row[3]), [0, 0.0, 0.0])
        sums[0] += 1
        sums[1] += row[6] - row[5]
        sums[2] += row[7]
    ended = rows[-1][6] + rows[-1][7]
    beat, pulse = int(ended // history.BEAT * history.BEAT), Counter[str]()
    for (name, state), (count, waited, ran) in groups.items():
        amounts = {state: int(count), "wait_ms": round(max(waited, 0) * 1000)}
        pulse.update(amounts)
        for field, amount in (*amounts.items(), ("run_ms", round(ran * 1000))):
            if amount:
                yield Add(history.TOTALS, f"{name}\t{field}", amount, _KEEP)
    for field, amount in (+pulse).items():
        yield Add(history.pulse_table(ended), f"{beat}\t{field}", amount, _KEEP_PULSE)
