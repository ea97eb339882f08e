"""What the board says of the workers: the answers to /live, /ready and /metrics."""

import time

from . import board, process

Row = tuple[float, ...]

_GAUGES = {
    "live": "0 while an event loop or supervisor is stuck.",
    "ready": "0 while it is starting, draining or stuck.",
    "draining": "1 once it has been told to stop.",
    "redis_up": "1 if Redis is renewing its lease without delay.",
    "silent_seconds": "How long its event loop or supervisor has not run, apart from waits for Redis.",
    "concurrency": "How many jobs it can run at once.",
    "running_jobs": "How many jobs it is running.",
}


class Verdict:
    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows
        self._now = time.monotonic()
        self._silences = [(*self._silence(row), row[board.LIMIT]) for row in rows]

    def why_not_live(self) -> str:
        stuck = (
            f"the {what} has been stuck for {seconds:.0f} s"
            for seconds, what, limit in self._silences
            if seconds > limit
        )
        return next(stuck, "")

    def why_not_ready(self) -> str:
        if self._total(board.STOPPING):
            return "draining"
        if not self._rows or self._total(board.READY) < len(self._rows):
            return "starting"
        return self.why_not_live()

    def metrics(self) -> str:
        values = {
            "live": not self.why_not_live(),
            "ready": not self.why_not_ready(),
            "draining": bool(self._total(board.STOPPING)),
            "redis_up": bool(self._total(board.READY)) and not any(map(self._is_redis_away, self._rows)),
            "silent_seconds": max((seconds for seconds, *_ in self._silences), default=0),
            "concurrency": self._total(board.SLOTS),
            "running_jobs": self._total(board.BUSY),
        }
        gauges = {f"shim_worker_{name}": (meaning, values[name]) for name, meaning in _GAUGES.items()}
        return "".join(
            f"# HELP {name} {meaning}\n# TYPE {name} gauge\n{name} {value:g}\n"
            for name, (meaning, value) in gauges.items()
        )

    def _total(self, field: int) -> float:
        return sum(row[field] for row in self._rows)

    def _is_redis_away(self, row: Row) -> bool:
        return 0 < row[board.ASKED_AT] < self._now - board.SLOW

    def _silence(self, row: Row) -> tuple[float, str]:
        """Any client of Redis may be what blocks, so nothing counts during an outage."""
        if self._is_redis_away(row):
            return 0.0, ""
        beats = {"supervisor": row[board.SUPERVISOR_AT], "event loop": row[board.LOOP_AT]}
        clocks = {"supervisor": self._now, "event loop": self._now}
        if process.state_of(int(row[board.PID])) == process.STOPPED:
            beats = {what: abs(at) for what, at in beats.items()}
        elif row[board.PYTHON_AT]:
            # A job that holds the GIL is busy, and the supervisor's clock stands still meanwhile.
            clocks["supervisor"] = row[board.PYTHON_AT]
        silences = [
            (clocks[what] - max(at, row[board.BACK_AT]), what) for what, at in beats.items() if at > 0
        ]
        return max([(0.0, ""), *silences])
