"""Dead letters and failed attempts, grouped by task and exception type."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from shim.contrib.monitor import gaps, letters, rows
from shim.contrib.monitor.filter import Filter
from shim.contrib.monitor.search import Scan, search
from shim.core.interface.queue import App, masking


@dataclass
class Group:
    task: str
    error: str
    dead: int = 0
    """Its dead letters, which can be replayed or discarded."""
    failed: int = 0
    """Its attempts in the history that failed for good, whether or not their letters are still there."""
    first_seen: float = math.inf
    last_seen: float = 0.0
    reason: str = ""
    """The newest."""

    def note(self, reason: str, first: float, last: float) -> None:
        self.first_seen = min(self.first_seen, first)
        if last > self.last_seen:
            self.last_seen, self.reason = last, masking.mask(reason)


@dataclass
class Failures:
    groups: list[Group] = field(default_factory=list)
    """Those with the most dead letters come first."""
    gaps: list[str] = field(default_factory=list)
    is_whole: bool = True
    """Whether every dead letter was counted."""

    @property
    def dead(self) -> int:
        return sum(group.dead for group in self.groups)


def grouped(app: App, wanted: Filter, most: float = math.inf) -> Failures:
    """It may stop after the newest `most` dead letters."""
    wanted, groups = wanted.within(app), dict[tuple[str, str], Group]()

    def group_of(task: str, reason: str) -> Group:
        key = task, rows.error_type(reason)
        return groups.get(key) or groups.setdefault(key, Group(*key))

    tallies, is_whole = letters.tallies(app, wanted, most)
    for tally in tallies:
        group = group_of(tally.name, tally.reason)
        group.dead += tally.letters
        group.note(tally.reason, tally.first, tally.last)
    for task, reason, ended in _failed_attempts(app, replace(wanted, state="failed")):
        group = group_of(task, reason)
        group.failed += 1
        group.note(reason, ended, ended)
    ordered = sorted(groups.values(), key=lambda each: (-each.dead, -each.failed, each.task, each.error))
    return Failures(ordered, [*gaps.of_history(app, "failed", wanted.since), *gaps.of_letters(app)], is_whole)


def _failed_attempts(app: App, wanted: Filter) -> Iterator[tuple[str, str, float]]:
    """Each one's task, reason and end. Only a search for text needs the cost of whole rows."""
    if wanted.text:
        yield from ((row.name, row.reason, row.at) for row in search(app, wanted).rows)
        return
    for _, entry in Scan(app).entries(wanted.text_filter(), "failed"):
        if entry.state == "failed" and wanted.may_match(entry.id, entry.name, entry.queue):
            reason, ended = rows.reason_of(entry), entry.started + entry.took
            if wanted.since <= ended <= wanted.until and wanted.takes_error(reason):
                yield entry.name, reason, ended
