"""Dead letters: jobs that failed for good, kept with their reason so that they can be replayed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from shim.core.durations import milliseconds
from shim.core.errors import ConfigError
from shim.core.model.delivery import Delivery, decode
from shim.core.model.masking import mask
from shim.core.model.retention import suggests_verdict
from shim.core.numbers import count
from shim.core.ops import tables
from shim.core.ops.transitions import BATCH, counted
from shim.core.redis.requests import Argument, Command, Key, Script, Steps

TRIMMED_TABLE = "trimmed-letters"
LAPSED = b"\thidden\t"
"""A letter's payload starts so once what it hid has lapsed. `letter_entries.lua` has it too."""

_ANY_SIZE = 2**31
_NO_FILTER = (0, 0)

Trimmed = Counter[tuple[str, str]]
"""How many letters were trimmed, by cause (`age` or `size`) and task."""


@dataclass(frozen=True)
class DeadLetter:
    id: str
    name: str
    """Empty, like `queue`, if the job is corrupt."""
    queue: str
    reason: str
    died_at: datetime
    key: bytes = field(repr=False)
    delivery: Delivery | None = field(repr=False)
    expires_at: datetime | None = None
    """None if the job never got its verdict, and so is never trimmed."""


class LetterTotals(NamedTuple):
    kept: int
    trimmed: int
    """How many were ever removed to keep within the bounds."""


class LetterState(NamedTuple):
    kept: int
    trimmed: int
    without_verdict: int
    unclassified: int
    """How many the first release stored, and no worker has yet given an expiry."""
    overflowed_ms: int
    """When a letter was last trimmed for size, or 0."""
    needs_trim: int


class Mark(NamedTuple):
    """The last job of a page and its score, which for a letter is its time of death, or a scan's cursor."""

    key: bytes = b""
    score: bytes = b""


class Found(NamedTuple):
    key: bytes
    died: bytes
    entry: bytes
    expiry: bytes | None


class Tally(NamedTuple):
    """Some letters of one task and queue, whose reasons start with the same word."""

    name: str
    queue: str
    reason: str
    """The newest one's."""
    letters: int
    first: float
    last: float


def tallies(since: float, until: float, most: float) -> Steps[tuple[list[Tally], bool]]:
    """Also gives whether these are all, which they may not be after the newest `most`.

    They are of the letters that died between these times. Redis counts them, so none of them is sent.
    """
    found, start, bounds = list[Tally](), Mark(), (repr(since * 1000), repr(min(until * 1000, 2.0**53)))
    while True:
        key, score, groups = yield Script("group_letters", (*start, *bounds))
        for *texts, letters, first, last in groups:
            name, queue, reason = (text.decode(errors="replace") for text in texts)
            found.append(Tally(name, queue, reason, letters, float(first) / 1000, float(last) / 1000))
            most -= letters
        if not key or most <= 0:
            return found, not key
        start = Mark(key, score)


def page(
    start: Mark, enough: int, longest: int, text_filter: Sequence[Argument] = _NO_FILTER
) -> Steps[tuple[list[Found], int, Mark | None]]:
    """The matches of one page, how many letters it looked at, and where the next page starts."""
    key, score, looked_at, matches = yield Script("find_letters", (*start, enough, longest, *text_filter))
    return [*map(Found._make, matches)], looked_at, Mark(key, score) if key else None


def mark_before(job_id: str) -> Steps[Mark | None]:
    """Where to start paging to find the id's newest letter soon. None if it has no letter."""
    latest = b"+inf"
    while True:
        died, last = yield Script("locate_letter", (job_id, latest))
        if died or not last:
            return Mark(b"\t", died) if died else None
        if last == latest:  # A whole page died in one millisecond, so only paging by rank gets past it.
            return Mark(b"\t", last)
        latest = last


def letters(
    *, name: str | None = None, queue: str | None = None, job_id: str | None = None, limit: int | None = None
) -> Steps[list[DeadLetter]]:
    """The letters that match, newest first."""
    if name is not None and not isinstance(name, str):
        raise ConfigError(f"name must be a task's name, such as task.name, not {name!r}.")
    if limit is not None:
        count(limit, "limit")
    required = [each.encode(errors="replace") for each in (name, queue, job_id) if each]
    text_filter = (*counted(required), 0)
    chosen: dict[bytes, DeadLetter] = {}
    start: Mark | None = Mark()
    while start and (limit is None or len(chosen) < limit):
        found, _, start = yield from page(start, limit or _ANY_SIZE, _ANY_SIZE, text_filter)
        for each in map(_letter, found):
            if name in (None, each.name) and queue in (None, each.queue) and job_id in (None, each.id):
                chosen[each.key] = each
    return list(chosen.values())[:limit]


def _letter(found: Found) -> DeadLetter:
    reason, _, record = found.entry.partition(b"\n")
    job_id = found.key.partition(b"\t")[0].decode(errors="replace")
    delivery = decode(found.key, record)
    name, queue = (delivery.name, delivery.queue) if delivery else ("", "")
    shown = mask(reason.decode(errors="replace"))
    expires_at = _moment(found.expiry) if found.expiry and found.expiry != b"inf" else None
    return DeadLetter(job_id, name, queue, shown, _moment(found.died), found.key, delivery, expires_at)


def _moment(score: bytes) -> datetime:
    return datetime.fromtimestamp(float(score) / 1000, UTC)


def attempts_before_replay(job_id: str) -> Steps[int]:
    return int((yield Command(("GET", Key(f"replayed:{job_id}")))) or 0)


def holds_hidden(key: bytes) -> Steps[bool]:
    """Whether the letter's payload hides something, and has not lapsed."""
    return bool((yield Command(("EXISTS", Key(f"hidden:{key.decode(errors='replace')}")))))


def state() -> Steps[LetterState]:
    return LetterState._make((yield Script("dead_totals")))


def totals() -> Steps[LetterTotals]:
    now = yield from state()
    return LetterTotals(now.kept, now.trimmed)


def trimmed() -> Steps[Trimmed]:
    """All that workers have ever trimmed."""
    table = yield from tables.read(TRIMMED_TABLE)
    return _by_cause_and_task(list(table.items()))


def trim() -> Steps[Trimmed]:
    """Trim a batch. Gives all that was trimmed since the last call, which each caller hears of once."""
    reply: bytes = yield Script("trim_dead", numbered=True)
    lines = (line.partition(" ") for line in reply.decode(errors="replace").split("\n") if line)
    return _by_cause_and_task([(subject, amount) for amount, _, subject in lines])


def _by_cause_and_task(amounts: list[tuple[str, str]]) -> Trimmed:
    counts = Trimmed()
    for subject, amount in amounts:
        cause, _, task = subject.partition("\t")
        counts[cause, task] += int(amount)
    return +counts


def classify(start: Mark, life: float) -> Steps[Mark | None]:
    """Give an expiry to those of one page's letters that have none. Gives where the next page starts."""
    found, _, following = yield from page(start, BATCH, 0)
    if old := [each for each in found if each.expiry is None]:
        reasons = (each.entry.partition(b"\n")[0].decode(errors="replace") for each in old)
        lives = [milliseconds(life) if suggests_verdict(reason) else "" for reason in reasons]
        yield Script("classify_dead", (*counted([each.key for each in old]), *counted(lives)))
    return following


def replay(chosen: Sequence[DeadLetter], *, export: bool = False) -> Steps[int]:
    """Enqueue the jobs again under their old ids, oldest first, or make exports of them. Returns how many."""
    oldest_first = sorted(checked(chosen), key=lambda each: each.died_at)
    return (yield from _in_batches("replay_dead", oldest_first, "export" if export else ""))


def discard(chosen: Sequence[DeadLetter]) -> Steps[int]:
    return (yield from _in_batches("discard_dead", checked(chosen)))


def checked(chosen: Sequence[DeadLetter]) -> Sequence[DeadLetter]:
    if not all(isinstance(letter, DeadLetter) for letter in chosen):
        raise ConfigError("Give letters from dead_letters(), each as an argument, as in replay(*letters).")
    return chosen


def _in_batches(script: str, chosen: Sequence[DeadLetter], *options: str) -> Steps[int]:
    total = start = 0
    while keys := [letter.key for letter in chosen[start : start + BATCH]]:
        reply = yield Script(script, (*counted(keys), *options), numbered=True, replicated=True)
        done, seen = map(int, reply.split())
        total, start = total + done, start + seen
    return total
