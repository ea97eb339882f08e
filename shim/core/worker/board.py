"""A few numbers in shared memory, by which a slot and its supervisor see each other without a message."""

import mmap
import time

_SOFT, _HARD, _LIMIT, _JOB, _IDLE_SINCE, _RESTING, _STOP, _SIGNAL, _DONE, _HOLD, _LIVING, _SIZE = range(12)
_LONGEST_FAILURE = 1024


def _field(index: int, doc: str) -> property:
    def read(board: "Board") -> float:
        return board._numbers[index]

    def write(board: "Board", value: float) -> None:
        board._numbers[index] = value

    return property(read, write, doc=doc)


class Board:
    """Make it before the fork. Times are `time.monotonic()`, and 0 is none."""

    soft_deadline = _field(_SOFT, "When the running job gets its soft limit's signal.")
    hard_deadline = _field(_HARD, "When the running job is killed.")
    hard_limit = _field(_LIMIT, "The seconds that the hard deadline stands for.")
    job = _field(_JOB, "The `mark` of the job that is running.")
    idle_since = _field(_IDLE_SINCE, "When the slot last had a job in flight; 0 while it has one.")
    resting = _field(_RESTING, "1 while the slot holds nothing and will check `stop` before it claims.")
    stop = _field(_STOP, "1 asks the slot to end after its job.")
    signal = _field(_SIGNAL, "The signal that a revoke sent to the running job.")
    done = _field(_DONE, "How many jobs the slot has run.")
    hold = _field(_HOLD, "1 keeps a new slot from claiming, until its worker is ready.")
    living = _field(_LIVING, "1 once the slot has entered the app's lifespan.")

    def __init__(self) -> None:
        memory = memoryview(mmap.mmap(-1, 8 * _SIZE + _LONGEST_FAILURE))
        self._numbers, self._failure = memory[: 8 * _SIZE].cast("d"), memory[8 * _SIZE :]
        self.idle_since = time.monotonic()
        self.resting = 1

    @property
    def failure(self) -> str:
        """Why the slot could not enter the lifespan."""
        return bytes(self._failure).rstrip(b"\0").decode(errors="replace")

    @failure.setter
    def failure(self, text: str) -> None:
        self._failure[:] = text.encode(errors="replace")[:_LONGEST_FAILURE].ljust(_LONGEST_FAILURE, b"\0")


def mark(key: bytes) -> float:
    """Stands for a delivery on a board. A fork keeps the seed of `hash`."""
    return hash(key) % 2**52 + 1
