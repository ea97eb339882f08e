"""Why a job waits, and the keys that have the most waiting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from shim.contrib.monitor.labels import cut, span
from shim.contrib.monitor.rows import Row
from shim.core.interface.queue import App, fleet, line_key, lines, queries

_MOST_KEYS = 10


@dataclass
class BusyKey:
    task: str
    key: str
    waiting: int
    queue: str
    """Where most of them wait."""
    waits_for: str
    """What the last of those waits for."""


class Waits:
    """It reads the workers and the paused queues once, so make one for each report."""

    def __init__(self, app: App) -> None:
        self._run = app.store.run

    def explain(self, rows: Sequence[Row]) -> None:
        """Say what each waits for. Of the jobs in lines, only those that a limit holds are throttled."""
        waiting = [row for row in rows if row.state in ("queued", "throttled")]
        for row, hold in zip(waiting, self._run(lines.holds([row.key for row in waiting])), strict=True):
            row.state = {"": "queued", "delay": "scheduled"}.get(hold.cause, "throttled")
            if row.state != "scheduled":
                row.waits_for = self._cause(row.name, row.queue, row.line_key, hold)

    def busiest(self) -> list[BusyKey]:
        found = self._run(lines.busiest(_MOST_KEYS))
        shown = []
        for each, hold in zip(found, self._run(lines.holds([each.last for each in found])), strict=True):
            key = line_key.decode(each.key)
            cause = self._cause(each.task, each.queue, key, hold)
            shown.append(BusyKey(each.task, key, each.waiting, each.queue, cause))
        return shown

    @cached_property
    def _workers(self) -> list[fleet.Member]:
        return self._run(fleet.roster())

    @cached_property
    def _paused(self) -> set[str]:
        return self._run(queries.paused())

    def _cause(self, task: str, queue: str, key: str | None, hold: lines.Hold) -> str:
        """What needs an operator comes first, since no limit matters until that is put right."""
        serving = [worker for worker in self._workers if queue in worker.served]
        if queue in self._paused:
            return f"its queue, {queue}, to be resumed"
        if not serving:
            return f"a worker that serves {queue}"
        if not any(task in worker.info["tasks"] for worker in serving):
            return "a worker that has this task"
        return _limit(hold, "the task" if key is None else f"the key {cut(key, 40)!r}")


def _limit(hold: lines.Hold, owner: str) -> str:
    rate = f"{hold.limit:,} in {span(hold.period)}"
    return {
        "": "a free worker",
        "delay": "its delay",
        "order": f"job {hold.first}, which is first in the order of {owner}",
        "concurrency": f"the concurrency of {owner}: {hold.limit:,}",
        "rate": f"the rate of {owner}: {rate}",
        "total_concurrency": f"the task's total_concurrency: {hold.limit:,}",
        "total_rate": f"the task's total_rate: {rate}",
        "worker_rate": f"each worker's rate_limit: {rate}",
        "limit": "a limit",
    }[hold.cause]
