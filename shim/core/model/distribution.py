"""How long jobs waited or ran, as counts in fixed buckets."""

from bisect import bisect_left
from dataclasses import dataclass, field

BOUNDS = tuple(round(step * 10.0**power, 4) for power in range(-3, 5) for step in (1, 1.5, 2.5, 3.5, 5, 7.5))
"""The seconds at which each bucket ends. One more bucket holds all that is longer."""


def bucket_of(seconds: float) -> int:
    return bisect_left(BOUNDS, seconds)


@dataclass
class Distribution:
    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))

    @property
    def total(self) -> int:
        return sum(self.counts)

    def percentile(self, percent: float) -> float | None:
        """In seconds, interpolated within a bucket. None if nothing was counted."""
        wanted, below = self.total * percent / 100, 0
        for bucket, count in enumerate(self.counts):
            if count and below + count >= wanted:
                start, end = BOUNDS[bucket - 1] if bucket else 0.0, BOUNDS[min(bucket, len(BOUNDS) - 1)]
                return start + (end - start) * (wanted - below) / count
            below += count
        return None

    def __add__(self, other: "Distribution") -> "Distribution":
        return Distribution([mine + theirs for mine, theirs in zip(self.counts, other.counts, strict=True)])

    def __sub__(self, earlier: "Distribution") -> "Distribution":
        """What was counted since an earlier reading."""
        return Distribution(
            [max(now - then, 0) for now, then in zip(self.counts, earlier.counts, strict=True)]
        )
