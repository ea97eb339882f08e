"""The history of attempts, sent with an exchange each second. A killed worker loses that second."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from shim.core.model.effects import Add, Append, Effect
from shim.core.model.masking import mask
from shim.core.model.outcome import Outcome, one_line
from shim.core.model.retention import KEEP_HISTORY
from shim.core.ops import history
from shim.core.ops.history import Entry
from shim.core.payload.described import describe
from shim.core.worker.attempt import Attempt

INTERVAL = 1.0

_BATCH = 200
_KEEP = 7 * 86400.0
_KEEP_LIVES = 3650 * 86400.0
_KEEP_PULSE = 25 * 3600.0
_LONGEST_PAYLOAD = 200
_LONGEST_TRACE = 6000
_SETBACK_BYTES = 8000


class HistoryWriter:
    def __init__(self, consumer: str) -> None:
        self._consumer = consumer
        self._successes: dict[float, list[Entry]] = defaultdict(list)
        """By how long they are kept, as the setbacks are."""
        self._setbacks: dict[float, list[Entry]] = defaultdict(list)
        self._count = 0
        self._written_at = self._setback_written_at = 0.0

    def add(self, attempt: Attempt, outcome: Outcome) -> None:
        job, state = attempt.delivery, outcome.state
        call = attempt.summary or (_start_of_call(attempt) if job.kind == "native" else None)
        started, took = attempt.claimed_at, time.monotonic() - attempt.started
        entry = Entry(job.id, job.name, job.queue, state, attempt.attempt, job.due, started, took, call)
        if job.member_of or job.waits_on or job.fate:
            barrier, _ = job.member_of or ("", "")
            entry = entry._replace(member_of=barrier, waits_on=job.waits_on or "", fate=job.fate.value)
        self._count += 1
        if state == "succeeded":
            self._successes[attempt.retention.history].append(entry)
        else:
            reason, trace = one_line(attempt.mask(outcome.reason)), attempt.mask(attempt.trace)
            entry = entry._replace(reason=reason, trace=trace[-_LONGEST_TRACE:])
            self._setbacks[attempt.retention.history].append(entry)

    def due_in(self) -> float | None:
        if not self._count:
            return None
        # A setback does not wait behind successes: the slot's next job may keep it busy for hours.
        last = self._setback_written_at if self._setbacks else self._written_at
        return 0.0 if self._count >= _BATCH else max(last + INTERVAL - time.monotonic(), 0.0)

    def drain(self) -> list[Effect]:
        self._written_at = time.monotonic()
        if self._setbacks:
            self._setback_written_at = self._written_at
        effects: list[Effect] = []
        entries: list[Entry] = []
        for life in {*self._successes, *self._setbacks}:
            successes, setbacks = self._successes.pop(life, []), self._setbacks.pop(life, [])
            entries += successes + setbacks
            if life >= 0.001:
                effects += self._appends(life, successes, setbacks)
        self._count = 0
        return [*effects, *_counts(entries)]

    def _appends(self, life: float, successes: list[Entry], setbacks: list[Entry]) -> Iterator[Effect]:
        batches = [(history.SETBACKS, chunk) for chunk in _chunks(setbacks)]
        if size := len(successes):
            feed = history.SMALL if size <= 4 else history.MEDIUM if size <= 32 else history.LARGE
            batches.append((feed, successes))
        for feed, entries in batches:
            yield Append(
                feed.kept_for(life).name, history.pack(self._consumer, entries), feed.batches_kept, life
            )
        if life != KEEP_HISTORY:
            yield Add(history.LIVES_TABLE, str(round(life * 1000)), 1, _KEEP_LIVES)


def _start_of_call(attempt: Attempt) -> bytes | tuple[str, str]:
    start = attempt.delivery.payload[:_LONGEST_PAYLOAD]
    if b"://" in start and mask(text := attempt.delivery.payload[:4096].decode("latin-1")) != text:
        return mask(describe(tuple(attempt.args)))[:160], mask(describe(attempt.kwargs))[:160]
    return start


def _chunks(setbacks: list[Entry]) -> Iterator[list[Entry]]:
    """Each chunk has a bounded size, which bounds the feed's."""
    start = size = 0
    for end, entry in enumerate(setbacks, 1):
        size += len(entry.reason) + len(entry.trace) + _LONGEST_PAYLOAD
        if size >= _SETBACK_BYTES or end == len(setbacks):
            yield setbacks[start:end]
            start, size = end, 0


def _counts(entries: list[Entry]) -> Iterator[Add]:
    groups: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.name, entry.state].append(entry)
    ended = entries[-1].started + entries[-1].took
    beat, pulse = int(ended // history.BEAT * history.BEAT), Counter[str]()
    for (name, state), group in groups.items():
        waited, ran = sum([each.started - each.due for each in group]), sum([each.took for each in group])
        amounts = {state: len(group), "wait_ms": round(max(waited, 0) * 1000)}
        pulse.update(amounts)
        for field, amount in (*amounts.items(), ("run_ms", round(ran * 1000))):
            if amount:
                yield Add(history.TOTALS, f"{name}\t{field}", amount, _KEEP)
    for field, amount in (+pulse).items():
        yield Add(history.pulse_table(ended), f"{beat}\t{field}", amount, _KEEP_PULSE)
