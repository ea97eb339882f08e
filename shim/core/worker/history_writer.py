"""The history of attempts. Each is written by the exchange that settles it, to its consumer's journal.

That costs one command. Every few seconds an exchange moves the journal to the feeds and the counts.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator

from shim.core.model.delivery import Fate
from shim.core.model.effects import Add, Adopt, Append, Effect
from shim.core.model.masking import mask
from shim.core.model.outcome import Outcome, one_line
from shim.core.model.retention import KEEP_HISTORY
from shim.core.ops import history, transitions
from shim.core.ops.history import Entry, Written
from shim.core.payload import abridged
from shim.core.redis.store import Steps
from shim.core.worker.attempt import Attempt

INTERVAL = 2.0

_BATCH = 200
_JOURNAL_BYTES = 2**16
_KEEP = 7 * 86400.0
_KEEP_LIVES = 3650 * 86400.0
_KEEP_PULSE = 25 * 3600.0
_USUAL_CALL = 200
_LONGEST_TRACE = 6000
_SETBACK_BYTES = 8000


def entries_of(attempt: Attempt, outcome: Outcome) -> list[Written]:
    """The attempt's entry, after those of earlier runs of its delivery that were cut short."""
    job, state, life = attempt.delivery, outcome.state, attempt.retention.history
    call = attempt.summary or (_start_of_call(attempt) if job.kind == "native" else None)
    started, took = attempt.claimed_at, time.monotonic() - attempt.started
    entry = Entry(job.id, job.name, job.queue, state, attempt.attempt, job.due, started, took, call)
    if job.member_of or job.waits_on or job.fate:
        barrier, _ = job.member_of or ("", "")
        entry = entry._replace(member_of=barrier, waits_on=job.waits_on or "", fate=job.fate.value)
    if state != "succeeded":
        reason, trace = one_line(attempt.mask(outcome.reason)), attempt.mask(attempt.trace)
        entry = entry._replace(reason=reason, trace=trace[-_LONGEST_TRACE:])
    if life < 0.001:
        # Only the counts are kept.
        entry = Entry("", job.name, "", state, 0, job.due, started, took, None)
    if job.fate is Fate.FRESH and not attempt.only_finalizes:
        return [Written(attempt.consumer, life, entry)]
    return list(_with_earlier_runs(attempt, entry, life))


def _with_earlier_runs(attempt: Attempt, entry: Entry, life: float) -> Iterator[Written]:
    runs, due = list(attempt.earlier_runs), entry.due
    # A claim that only finalizes tells how the last run ended. A job that never ran has no worker.
    last = (runs.pop() if runs else None) if attempt.only_finalizes else None
    for run in runs:
        times = {"due": due, "started": run.started, "took": run.ended - run.started}
        lost = entry._replace(state="lost", fate=run.fate, reason="", trace="", **times)  # type: ignore[arg-type]
        yield Written(run.consumer, life, lost)
        due = run.ended
    if last:
        times = {"due": due, "started": last.started, "took": last.ended - last.started}
        yield Written(last.consumer, life, entry._replace(**times))  # type: ignore[arg-type]
    elif attempt.only_finalizes:
        yield Written("", life, entry._replace(took=0.0))
    else:
        yield Written(attempt.consumer, life, entry._replace(due=due))


def _start_of_call(attempt: Attempt) -> bytes | tuple[str, str]:
    start = attempt.delivery.payload[: abridged.ROOM]
    if b"://" in start and mask(text := attempt.delivery.payload[:4096].decode("latin-1")) != text:
        return abridged.call(attempt.args, attempt.kwargs), "{}"
    return start


class Journal:
    """What a consumer's journal in Redis holds."""

    def __init__(self) -> None:
        self._written: list[Written] = []
        self._size = 0
        self._due_at = 0.0

    def prepare(self, more: list[Written], last: bool) -> tuple[bytes, list[Effect]]:
        """For one exchange: either what to append to the journal, or the effects that replace it."""
        is_due = bool(self._written) and time.monotonic() >= self._due_at
        if last or is_due or len(self._written) + len(more) >= _BATCH or self._size > _JOURNAL_BYTES:
            return b"", effects_of(self._written + more)
        return history.pack_journal(more) if more else b"", []

    def commit(self, more: list[Written], appended: bytes, is_replaced: bool) -> None:
        if is_replaced:
            return self.forget()
        if not self._written:
            self._due_at = time.monotonic() + INTERVAL
        self._written += more
        self._size += len(appended)

    def forget(self) -> None:
        self._written, self._size = [], 0


def adopt_journals() -> Steps[None]:
    """Move the journals of consumers that were fenced to the feeds and the counts."""
    for orphan in (yield from history.orphans()):
        yield from transitions.enqueue([Adopt(orphan), *effects_of(history.read_journal(orphan))])


def effects_of(written: list[Written]) -> list[Effect]:
    batches: dict[tuple[str, float, bool], list[Entry]] = defaultdict(list)
    for consumer, life, entry in written:
        if life >= 0.001:
            batches[consumer, life, entry.state == "succeeded"].append(entry)
    effects: list[Effect] = []
    for (consumer, life, has_succeeded), entries in batches.items():
        effects += _appends(consumer, life, has_succeeded, entries)
    for (table, field), amount in history.count(written).items():
        effects.append(Add(table, field, amount, _KEEP_PULSE if table.startswith("pulse:") else _KEEP))
    return effects


def _appends(consumer: str, life: float, has_succeeded: bool, entries: list[Entry]) -> Iterator[Effect]:
    # Long calls count as several, which bounds a feed's bytes.
    size = max(len(entries), sum(map(_size_of_call, entries)) // (2 * _USUAL_CALL))
    feed = history.SMALL if size <= 4 else history.MEDIUM if size <= 32 else history.LARGE
    feed, chunks = (feed, [entries]) if has_succeeded else (history.SETBACKS, list(_chunks(entries)))
    for chunk in chunks:
        yield Append(feed.kept_for(life).name, history.pack(consumer, chunk), feed.batches_kept, life)
    if life != KEEP_HISTORY:
        yield Add(history.LIVES_TABLE, str(round(life * 1000)), 1, _KEEP_LIVES)


def _size_of_call(entry: Entry) -> int:
    return len(entry.call) if isinstance(entry.call, bytes) else sum(map(len, entry.call or ()))


def _chunks(setbacks: list[Entry]) -> Iterable[list[Entry]]:
    """Each chunk has a bounded size, which bounds the feed's."""
    start = size = 0
    for end, entry in enumerate(setbacks, 1):
        size += len(entry.reason) + len(entry.trace) + max(_size_of_call(entry), _USUAL_CALL)
        if size >= _SETBACK_BYTES or end == len(setbacks):
            yield setbacks[start:end]
            start, size = end, 0
