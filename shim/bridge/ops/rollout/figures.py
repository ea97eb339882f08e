"""How a task's calls have ended on one side, and how long they ran."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from shim.bridge.ops import presence
from shim.core.interface.queue import Distribution, Steps, distribution, history, tables


@dataclass
class Figures:
    succeeded: int = 0
    failed: int = 0
    retried: int = 0
    runs: dict[int, int] = field(default_factory=dict)
    """How many run times fell in each bucket of a `Distribution`."""

    def __post_init__(self) -> None:
        self.runs = {
            int(bucket): count for bucket, count in self.runs.items() if count
        }  # JSON has text keys.

    @property
    def calls(self) -> int:
        return self.succeeded + self.failed

    @property
    def attempts(self) -> int:
        return self.calls + self.retried

    @property
    def timed(self) -> int:
        return sum(self.runs.values())

    def longer_than(self, seconds: float) -> int:
        """The runs that surely took longer."""
        last_within = distribution.bucket_of(seconds)
        return sum(count for bucket, count in self.runs.items() if bucket > last_within)

    def percentile(self, percent: float) -> float | None:
        counts = [self.runs.get(bucket, 0) for bucket in range(len(distribution.BOUNDS) + 1)]
        return Distribution(counts).percentile(percent)

    def has_all_of(self, earlier: "Figures") -> bool:
        """It is false once the counts have lapsed, or Redis has lost some."""
        return (
            self.succeeded >= earlier.succeeded
            and self.failed >= earlier.failed
            and self.retried >= earlier.retried
        )

    def __sub__(self, earlier: "Figures") -> "Figures":
        return Figures(
            self.succeeded - earlier.succeeded,
            self.failed - earlier.failed,
            self.retried - earlier.retried,
            dict(Counter(self.runs) - Counter(earlier.runs)),
        )

    def __str__(self) -> str:
        if not self.attempts:
            return "no calls"
        text = "no call ended"
        if self.calls:
            text = f"{self.failed:,} of {self.calls:,} failed ({self.failed / self.calls:.1%})"
        if self.retried:
            text += f", {self.retried:,} retried"
        if self.timed:
            text += f", median {_span(self.percentile(50) or 0)}, p95 {_span(self.percentile(95) or 0)}"
        return text


def _span(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def on_shim() -> Steps[dict[str, Figures]]:
    totals, times = yield from history.figures()
    return {
        name: Figures(
            sums.succeeded,
            sums.failed,
            sums.retrying + sums.lost,
            dict(enumerate(times[name].run.counts)) if name in times else {},
        )
        for name, sums in totals.items()
    }


def on_celery() -> Steps[dict[str, Figures]]:
    found: dict[str, Figures] = defaultdict(Figures)
    for key, count in (yield from tables.read(presence.CELERY_TOTALS)).items():
        match key.split("\t"):
            case [name, "run", bucket]:
                found[name].runs[int(bucket)] = int(count)
            case [name, ("succeeded" | "failed" | "retried") as ending]:
                setattr(found[name], ending, int(count))
    return dict(found)
