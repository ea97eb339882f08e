"""A few numbers in shared memory, by which a slot and its supervisor see each other without a message."""

import ctypes
import mmap
import time

UNWIND_GRACE = 0.5
"""A process has this many seconds after a hard limit for its task's `finally` blocks, and is then killed."""
LOOK_EVERY = 1.0
"""The supervisor reads its slots' deadlines at least this often."""

_LONGEST_FAILURE = 1024


class SlotState(ctypes.Structure):
    """Make it before the fork. Times are `time.monotonic()`, and 0 is none."""

    soft_deadline: float
    """When the running job gets its soft limit's signal."""
    hard_deadline: float
    """When the running job is stopped."""
    hard_limit: float
    """The seconds that the hard deadline stands for."""
    timed_out: float
    """1 once the hard deadline has passed. The job may then only unwind."""
    pid: float
    """The slot's process, where the supervisor did not fork it itself."""
    job: float
    """The `mark` of the job that is running."""
    claimed_at: float
    """When that job was claimed, by Redis's clock."""
    idle_since: float
    """When the slot last had a job in flight; 0 while it has one."""
    resting: float
    """1 while the slot holds nothing and will check `stop` before it claims."""
    stop: float
    """1 asks the slot to end after its job."""
    worker_stopping: float
    """1 once the whole worker is shutting down."""
    has_saved: float
    """1 once a job of the slot has begun to save."""
    signal: float
    """The signal that a revoke or a cold stop sent to the running job."""
    done: float
    """How many jobs the slot has run, leaving out those that were revoked or had expired."""
    hold: float
    """1 keeps a new slot from claiming, until its worker is ready."""
    in_lifespan: float
    """1 once the slot has entered the app's lifespan."""

    def __new__(cls) -> "SlotState":
        return cls.from_buffer(mmap.mmap(-1, ctypes.sizeof(cls)))

    def __init__(self) -> None:
        self.idle_since = time.monotonic()
        self.resting = 1

    @property
    def failure(self) -> str:
        """Why the slot could not enter the lifespan."""
        return bytes(self._failure).decode(errors="replace")

    @failure.setter
    def failure(self, text: str) -> None:
        self._failure = text.encode(errors="replace")[:_LONGEST_FAILURE]


SlotState._fields_ = [
    *((name, ctypes.c_double) for name in SlotState.__annotations__),
    ("_failure", ctypes.c_char * _LONGEST_FAILURE),
]


def mark(key: bytes) -> float:
    """Stands for a delivery in a slot's state. A fork keeps the seed of `hash`."""
    return hash(key) % 2**52 + 1
