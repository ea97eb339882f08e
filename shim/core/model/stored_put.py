"""An encoded `Put`, for whoever keeps effects for a while and must then adjust them."""

from typing import NamedTuple

from shim.core.durations import milliseconds
from shim.core.model import record
from shim.core.model.effects import MIDDLE_RANK

_LONG_AGO = "1000"


class StoredPut(NamedTuple):
    before: str
    """The lines of the effects that wrap it, such as an idempotency key's."""
    mode: str
    start: str
    expiry: str
    waits_on: str
    ordered: str
    head: record.Head
    payload: bytes

    @classmethod
    def read(cls, line: str, blob: bytes) -> "StoredPut | None":
        """It is None for any other effect."""
        before, newline, last = line.rpartition("\n")
        verb, *fields = last.split("\t")
        if verb != "put":
            return None
        mode, start, expiry, waits_on, ordered = fields + [""] * (5 - len(fields))
        return cls(before + newline, mode, start, expiry, waits_on, ordered, *record.parse_call(blob))

    def encode(self) -> tuple[str, bytes]:
        line = "\t".join(("put", self.mode, self.start, self.expiry, self.waits_on, self.ordered))
        return self.before + line.rstrip("\t"), record.format_call(self.head, self.payload)

    @property
    def is_debounced(self) -> bool:
        return any(line.startswith("share\tdebounce\t") for line in self.before.split("\n"))

    @property
    def delay(self) -> float | None:
        return _seconds(self.start)

    @property
    def expires_in(self) -> float | None:
        return _seconds(self.expiry)

    def aged(self, seconds: float) -> "StoredPut":
        """As if it had been sent so long ago. Behind a barrier, a delay counts from the release."""
        start = self.start if self.waits_on else _sooner(self.start, seconds, if_past="+0")
        return self._replace(start=start, expiry=_sooner(self.expiry, seconds, if_past=_LONG_AGO))

    def placed(self, queue: str, priority: int, payload: bytes) -> "StoredPut":
        head = self.head._replace(queue=queue, rank=str(MIDDLE_RANK - priority))
        return self._replace(head=head, payload=payload)


def _seconds(moment: str) -> float | None:
    return int(moment[1:]) / 1000 if moment.startswith("+") else None


def _sooner(moment: str, seconds: float, if_past: str) -> str:
    if not moment.startswith("+"):
        return moment
    left = int(moment[1:]) - milliseconds(seconds)
    return f"+{left}" if left >= 0 else if_past
