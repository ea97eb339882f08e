"""The queues and workers at this moment."""

import math
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from shim.contrib.monitor import letters, rows
from shim.contrib.monitor.rows import Row
from shim.contrib.monitor.waits import BusyKey, Waits
from shim.core.interface.queue import App, QueueSize, dead_letters, fleet, queries, search

_MOST_SHOWN = 10


@dataclass
class Queue(QueueSize):
    name: str = ""
    running: int = 0
    workers: int = 0

    @property
    def waiting(self) -> int:
        return self.ready + self.scheduled + self.blocked + self.throttled


@dataclass
class Worker:
    id: str
    name: str
    queues: list[str]
    host: str
    pid: int
    pool: str
    concurrency: int
    started: float
    busy: int
    running: list[Row]
    """Those that have run longest."""


@dataclass
class Snapshot:
    now: float
    queues: list[Queue]
    workers: list[Worker]
    dead: int
    without_verdict: int
    """How many of the dead letters are never trimmed."""
    trimmed: list[letters.Trimmed]
    overflowed: float
    """When a letter was last trimmed for size, or 0."""
    busiest_keys: list[BusyKey]

    @property
    def trim_note(self) -> str:
        return letters.trim_note(self.trimmed)

    def plain(self) -> dict[str, Any]:
        workers = [{**vars(each), "running": [row.plain() for row in each.running]} for each in self.workers]
        queues = [{"name": queue.name, **asdict(queue)} for queue in self.queues]
        trimmed = {
            "trimmed": sum(each.count for each in self.trimmed),
            "trimmed_by_task": [*map(asdict, self.trimmed)],
        }
        dead = {"dead": self.dead, "without_verdict": self.without_verdict, **trimmed}
        keys = [*map(asdict, self.busiest_keys)]
        return {"now": self.now, "queues": queues, "workers": workers, "busiest_keys": keys, **dead}


def snapshot(app: App, most_overdue: float = math.inf) -> Snapshot:
    run, running, workers = app.store.run, Counter[str](), []
    members = run(fleet.roster())
    for member in members:
        pages = search.find_jobs(app.store, "running", member.id, search.TextFilter())
        held = sorted((each for page in pages for each in page.found), key=lambda each: each.since or 0)
        running.update(each.delivery.queue for each in held if each.delivery)
        longest = [rows.of_job(app, each, member.name) for each in held[:_MOST_SHOWN]]
        facts = {key: member.info[key] for key in ("host", "pid", "pool", "concurrency", "started")}
        workers.append(
            Worker(member.id, member.name, member.queues, busy=len(held), running=longest, **facts)
        )
    sizes = run(queries.sizes(most_overdue=most_overdue))
    serving = Counter(queue for member in members for queue in member.served.among([*sizes, *running]))
    queues = [
        Queue(**asdict(sizes.get(name, QueueSize())), name=name, running=running[name], workers=serving[name])
        for name in sorted({*sizes, *serving})
    ]
    dead = run(dead_letters.state())
    trimmed = letters.trimmed(app, dead.trimmed)
    return Snapshot(
        run(queries.now()),
        queues,
        workers,
        dead.kept,
        dead.without_verdict,
        trimmed,
        dead.overflowed_ms / 1000,
        Waits(app).busiest(),
    )
