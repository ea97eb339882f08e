"""The other jobs of a job's workflow, found by the barriers and ids that they share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from shim.contrib.monitor import rows
from shim.contrib.monitor.rows import Row
from shim.contrib.monitor.search import ENDED, Filter, Scan
from shim.core.interface.queue import App, BarrierState, Entry, Match, TextFilter, queries, search

_MOST_STEPS = 50
_LINKS_AT_ONCE = 8
_SECONDS = 1.0
_SEARCHABLE = 20_000
"""With more live jobs than this, the queues are not searched for waiting steps."""


@dataclass
class Workflow:
    steps: list[Row] = field(default_factory=list)
    """With the job itself. Empty if it is alone."""
    is_whole: bool = True
    inputs: BarrierState | None = None
    """The steps that the job waits for."""


def workflow(app: App, job: Row) -> Workflow:
    run, scan = app.store.run, Scan(app, _SECONDS)
    is_searchable = run(search.count_live()) <= _SEARCHABLE
    steps, pending, followed = {job.id: job}, set(job.links), set[str]()
    if job.links == {job.id} and job.state in ("queued", "scheduled"):
        pending.clear()  # The job has no earlier steps, and has started none.
    while pending and len(steps) < _MOST_STEPS and not scan.is_late():
        links = {pending.pop() for _ in range(min(len(pending), _LINKS_AT_ONCE))}
        followed |= links
        for row in _sharing(scan, links, is_searchable):
            if row.links & links and (row.id not in steps or _supersedes(row, steps[row.id])):
                steps[row.id] = row
                pending |= row.links - followed
            if len(steps) == _MOST_STEPS:
                break
    is_whole = (
        (is_searchable or not followed) and not pending and not scan.out_of_time and len(steps) < _MOST_STEPS
    )
    ordered = _in_order(list(steps.values()))
    # A Celery chain carries its later steps inside the job that is now live.
    later = (step for row in list(ordered) if row.state != "dead" for step in row.chain[:_MOST_STEPS])
    ordered += [Row(id, name, "", "blocked", 0) for name, id in later if id not in steps]
    inputs = run(search.barrier(job.waits_on)) if job.state == "blocked" else None
    return Workflow(ordered if len(ordered) > 1 else [], is_whole, inputs)


def _sharing(scan: Scan, links: set[str], is_searchable: bool) -> Iterator[Row]:
    """Live jobs before the history, and that newest first, so that each job comes in its present state."""
    text_filter, run = TextFilter((), [link.encode(errors="replace") for link in links]), scan.app.store.run
    yield from scan.running(text_filter, Filter())
    yield from scan.lost(text_filter, Filter())
    if is_searchable:
        yield from scan.waiting(text_filter, Filter(), _MOST_STEPS)
    for link in () if is_searchable else links:
        if (barrier := run(search.barrier(link))) and barrier.waiter:
            for state, delivery in run(queries.deliveries(barrier.waiter)):
                yield rows.of_job(scan.app, Match(delivery.key, state, None, "", delivery))
    yield from scan.attempts(text_filter, "", lambda entry: _mentions(entry, links))


def _supersedes(row: Row, known: Row) -> bool:
    """The history is ordered by when attempts ended, which can swap two that were a millisecond apart."""
    return known.state in ENDED and (row.began, row.attempt) > (known.began, known.attempt)


def _mentions(entry: Entry, links: set[str]) -> bool:
    family = entry.call[2:] if isinstance(entry.call, list) else ()
    return not links.isdisjoint((entry.id, entry.member_of, entry.waits_on, *family))


def _in_order(steps: list[Row]) -> list[Row]:
    """By when they started, with the blocked ones last. In a tie, a step follows those it waited for."""
    depth = dict.fromkeys((row.id for row in steps), 0)
    pairs = [
        (earlier.id, row.id)
        for earlier in steps
        for row in steps
        if row.parent == earlier.id or (row.waits_on and row.waits_on == earlier.member_of)
    ]
    for _ in steps:
        for first, second in pairs:
            depth[second] = max(depth[second], depth[first] + 1)

    def turn(row: Row) -> tuple[float, int, bool, str]:
        # A chord's body names a member as its parent, and so is as deep as the barrier's job that sends it.
        return math.inf if row.state == "blocked" else row.began, depth[row.id], not row.waits_on, row.id

    return sorted(steps, key=turn)
