"""Code that wraps every enqueue and every attempt of native tasks."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from shim.core.context import TaskContext


@dataclass(frozen=True, slots=True)
class Outgoing:
    """A job about to be sent. What is put in `headers` reaches `current_task().headers`."""

    id: str
    name: str
    queue: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    headers: dict[str, Any]


class Middleware:
    """Override `enqueue` or `execute` with a context manager. The same one serves sync and async code."""

    def enqueue(self, jobs: list[Outgoing]) -> AbstractContextManager[object]:
        """Around one send: a single job, a workflow or a batch."""
        return nullcontext()

    def execute(self, task: TaskContext) -> AbstractContextManager[object]:
        """Around a task's body, in the process that runs it."""
        return nullcontext()

    def flush(self) -> None:
        """A worker's process is ending. Send what is buffered now: a child runs no `atexit` handler."""
