"""Each task's counts, and the percentiles of its wait and run times."""

from dataclasses import asdict, dataclass
from typing import Any

from shim.core.interface.queue import App, Distribution, Times, Totals, history

PERCENTS = (50, 95, 99)


@dataclass
class TaskFigures:
    name: str
    totals: Totals
    times: Times

    def plain(self) -> dict[str, Any]:
        times = {"wait": _percentiles(self.times.wait), "run": _percentiles(self.times.run)}
        return {"name": self.name, **asdict(self.totals), **times}


def _percentiles(times: Distribution) -> dict[str, float | None]:
    return {f"p{percent}": times.percentile(percent) for percent in PERCENTS}


def task_figures(app: App) -> list[TaskFigures]:
    """The busiest first."""
    totals, times = app.store.run(history.figures())
    found = [TaskFigures(name, total, times.get(name) or Times()) for name, total in totals.items()]
    return sorted(found, key=lambda each: (-each.totals.attempts, each.name))
