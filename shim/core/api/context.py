"""What a running task knows about itself."""

import time
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from shim.core.errors import DeadlineExceeded, JobAborted, PayloadError
from shim.core.model.masking import mask
from shim.core.payload import codec

MAX_SAVED = 2**20


class TaskContext:
    """The attempt that is running. Hooks and middleware get it too."""

    args: Sequence[Any] = ()
    kwargs: dict[str, Any]
    headers: dict[str, Any]
    """What enqueue middleware attached to the call."""
    resources: Any = None
    """What the app's lifespan yielded in this process."""
    result: Any = None
    """The return value, in completion and rollback hooks."""
    error: BaseException | None = None
    """The cause, in error, failure and rollback hooks."""
    will_retry = False
    """In an error hook, or as an error passes through middleware: whether the job gets another attempt."""
    error_from_body = False
    """In an error hook: whether the body raised the error, so that middleware has seen it."""
    deadline: float | None = None
    """Seconds that this attempt has before `checkpoint()` raises."""
    uncounted = 0
    """How many of the earlier attempts spend none of the task's retries, as those before a replay."""
    aborted = False
    is_inline = False
    """Whether it runs in its sender's call, with no worker."""
    packed_state: bytes | None = None
    """`saved` as it is stored, or None if the job has never saved."""

    def __init__(self, id: str, name: str, attempt: int = 1, queue: str = "") -> None:
        self.id = id
        self.name = name
        self.attempt = attempt
        self.queue = queue
        self.kwargs = {}
        self.headers = {}
        self.started = time.monotonic()

    def __repr__(self) -> str:
        return f"<{self.name}[{self.id}], attempt {self.attempt}>"

    def progress(self, percent: float, message: str | None = None) -> None:
        """Tell watchers how far the job is, from 0 to 100, and restart its timeout."""
        if not 0 <= percent <= 100:
            raise ValueError(f"percent must be from 0 to 100, not {percent!r}.")
        self.report(float(percent), None if message is None else str(message))

    def report(self, percent: float, message: str | None, data: Any = None) -> None:
        """`progress` without its check, and with any plain data. Outside a worker nobody is watching."""

    def mask(self, text: str) -> str:
        """The text without the arguments that the call's sender hid, and without passwords in URLs."""
        return mask(text)

    @property
    def saved(self) -> Any:
        """What this job last gave `save`, in this attempt or an earlier one. It is None at first."""
        return None if self.packed_state is None else codec.unpack(self.packed_state)

    def save(self, state: object) -> None:
        """Store a point to resume from, and return once it is stored. Outside a worker it stays in memory."""
        self.packed_state = self._pack(state)

    async def asave(self, state: object) -> None:
        """`save`, without holding up the event loop."""
        self.packed_state = self._pack(state)

    def _pack(self, state: object) -> bytes:
        try:
            packed = codec.pack(state)
        except PayloadError as error:
            raise PayloadError(f"{self.name} cannot save this state: {error}.") from None
        if len(packed) > MAX_SAVED:
            raise PayloadError(
                f"The state that {self.name} saves is {len(packed):,} bytes, and the limit is {MAX_SAVED:,}. "
                "Store the data elsewhere and save a reference to it."
            )
        return packed

    @property
    def stopping(self) -> bool:
        """Whether the job's worker is shutting down."""
        return False

    def checkpoint(self) -> None:
        """Raise if the attempt should stop here: its deadline has passed, or the job was aborted.

        On a worker that is stopping, it also hands back a job that has saved.
        """
        if self.aborted:
            raise JobAborted(self.id, "JobAborted", "The job was aborted.")
        if self.deadline is not None and time.monotonic() - self.started >= self.deadline:
            raise DeadlineExceeded(f"{self.name} passed its deadline of {self.deadline:g} s.")


CURRENT: ContextVar[TaskContext | None] = ContextVar("shim_current_task", default=None)


def current_task() -> TaskContext | None:
    """The task that this code is running in, or None outside one."""
    return CURRENT.get()
