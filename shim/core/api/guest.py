"""Another task API that shares an app's queue and workers."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from shim.core.api.context import TaskContext
    from shim.core.api.job import Job
    from shim.core.api.workflow import Call
    from shim.core.model.delivery import Delivery
    from shim.core.model.effects import Effect


class Observer(Protocol):
    """What a guest does around one attempt of a native task. None of it raises."""

    def begin(self) -> None: ...

    def as_current(self) -> AbstractContextManager[None]:
        """Around the body. It does not block."""

    def succeeded(self, value: Any) -> None: ...

    def raised(self, error: BaseException, will_retry: bool) -> None:
        """Also for a failure with no `begin`, such as a lost worker's."""


class Guest(Protocol):
    def observer(self, attempt: "TaskContext") -> Observer | None: ...

    async def send(self, call: "Call[Any]") -> "Job[Any]":
        """Send a call or workflow, whose steps may be native, the guest's own, or both."""

    def send_sync(self, call: "Call[Any]") -> "Job[Any]": ...

    def has_task(self, name: str) -> bool: ...

    def take_over(self, context: "TaskContext", delivery: "Delivery", waiters: bytes) -> "Effect":
        """Enqueue a native job again as one of the guest's, which tells the packed `waiters` its end."""
