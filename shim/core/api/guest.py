"""Another task API that shares an app's queue and workers."""

from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from shim.core.api.context import TaskContext
    from shim.core.api.job import Job
    from shim.core.api.workflow import Call
    from shim.core.model.delivery import Delivery
    from shim.core.model.effects import Effect


class Guest(Protocol):
    async def send(self, call: "Call[Any]") -> "Job[Any]":
        """Send a call or workflow, whose steps may be native, the guest's own, or both."""

    def send_sync(self, call: "Call[Any]") -> "Job[Any]": ...

    def has_task(self, name: str) -> bool: ...

    def take_over(self, context: "TaskContext", delivery: "Delivery", waiters: bytes) -> "Effect":
        """Enqueue a native job again as one of the guest's, which tells the packed `waiters` its end."""
