"""Replaying and discarding the dead letters that a search has found, and saying what was trimmed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from shim.contrib.monitor.labels import counted
from shim.contrib.monitor.rows import LAPSED, Row
from shim.contrib.monitor.subject import Subject
from shim.core.interface.queue import App, DeadLetter, dead_letters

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


def settle(subject: Subject, action: str, rows: Sequence[Row]) -> tuple[int, str]:
    """`action` is replay or discard. Returns how many it applied to, and a sentence that says so."""
    letters = [
        DeadLetter(
            row.id, row.name, row.queue, row.reason, datetime.fromtimestamp(row.at, UTC), row.key, None
        )
        for row in rows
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
    routed = f" {on_celery:,} went to Celery, as the routes say." if on_celery else ""
    return count, f"Replayed {counted(count, 'job')}.{routed}{left}"
