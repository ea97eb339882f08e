"""Counting, replaying and discarding the dead letters that match a filter, and saying what was trimmed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from shim.contrib.monitor.filter import Filter
from shim.contrib.monitor.labels import counted
from shim.contrib.monitor.rows import LAPSED, Row, of_job
from shim.contrib.monitor.search import Results, search
from shim.contrib.monitor.subject import Subject
from shim.core.interface.queue import App, DeadLetter, dead_letters, find_jobs

_CAUSES = {"age": "for age", "size": "for size"}
_MOST_NAMED = 5


@dataclass
class Trimmed:
    task: str
    """Empty for those that lapsed with no worker alive, or that the first release trimmed."""
    cause: str
    count: int


def trimmed(app: App, total: int) -> list[Trimmed]:
    """Largest first."""
    counts = app.store.run(dead_letters.trimmed()) if total else dead_letters.Trimmed()
    found = [Trimmed(task, cause, count) for (cause, task), count in counts.most_common()]
    return found + ([Trimmed("", "", rest)] if (rest := total - counts.total()) > 0 else [])


def trim_note(found: Sequence[Trimmed]) -> str:
    """Empty if nothing was trimmed."""
    if not found:
        return ""
    total = sum(each.count for each in found)
    named = [each for each in found if each.task][:_MOST_NAMED]
    parts = [f"{each.count:,} of {each.task} {_CAUSES[each.cause]}" for each in named]
    if named and (rest := total - sum(each.count for each in named)):
        parts.append(f"{rest:,} more")
    return f"Trimmed {counted(total, 'dead letter')}{': ' * bool(parts)}{', '.join(parts)}."


def find(app: App, wanted: Filter, limit: float = math.inf) -> Results:
    """Newest first. Only a search for text reads their arguments, which is slow for very many."""
    wanted = replace(wanted, state="dead").within(app)
    if wanted.text:
        return search(app, wanted, limit)
    found: dict[bytes, Row] = {}
    for page in find_jobs(app.store, "dead", "", wanted.text_filter()):
        for row in (of_job(app, each, is_brief=True) for each in page.found):
            if wanted.may_match(row.id, row.name, row.queue) and wanted.matches(row):
                if len(found) >= limit:
                    return Results([*found.values()], more=True)
                found[row.key] = row
    return Results([*found.values()])


def chosen(app: App, wanted: Filter) -> list[Row]:
    return find(app, wanted).rows


def tallies(app: App, wanted: Filter, most: float = math.inf) -> tuple[list[dead_letters.Tally], bool]:
    """Also gives whether it read every letter. It may stop after the newest `most`."""
    if wanted.text or wanted.ids:
        rows = chosen(app, wanted)
        return [dead_letters.Tally(row.name, row.queue, row.reason, 1, row.at, row.at) for row in rows], True
    wanted = wanted.within(app)
    found, is_whole = app.store.run(dead_letters.tallies(wanted.since, wanted.until, most))
    return [
        each
        for each in found
        if wanted.may_match("", each.name, each.queue) and wanted.takes_error(each.reason)
    ], is_whole


def count(app: App, wanted: Filter) -> int:
    return sum(each.letters for each in tallies(app, wanted)[0])


def settle(subject: Subject, action: str, rows: Sequence[Row]) -> tuple[int, str]:
    """`action` is replay or discard. Returns how many it applied to, and a sentence that says so."""
    letters = [
        DeadLetter(
            row.id, row.name, row.queue, row.reason, datetime.fromtimestamp(row.at, UTC), row.key, None
        )
        for row in reversed(rows)  # Those that died in one millisecond stay in order.
    ]
    if action == "discard":
        count = subject.native.discard_sync(*letters)
        return count, f"Discarded {counted(count, 'dead letter')}."
    if subject.is_migrating():
        from shim.bridge.ops.replay import replay

        on_shim, on_celery = replay(subject.celery, letters)
    else:
        on_shim, on_celery = subject.native.replay_sync(*letters), 0
    count, corrupt = on_shim + on_celery, sum(not row.name for row in rows)
    left = f" {corrupt:,} cannot be read, and can only be discarded." if corrupt else ""
    if lapsed := sum(row.arguments == LAPSED for row in rows):
        left += f" {lapsed:,} had hidden arguments, which went with the result, and can only be discarded."
    if alone := sum(row.runs_alone and row.arguments != LAPSED for row in rows):
        left += f" The workflow of {counted(alone, 'job')} has already failed, and will not resume."
    routed = f" {on_celery:,} went to Celery, as the routes say." if on_celery else ""
    return count, f"Replayed {counted(count, 'job')}.{routed}{left}"
