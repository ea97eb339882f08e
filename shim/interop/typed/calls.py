"""The typed calls of a Celery task."""

from collections.abc import Mapping
from typing import Any

from shim.core.interface.queue import Call, Job
from shim.interop.typed.guest import CeleryGuest
from shim.interop.typed.options import for_celery_task
from shim.interop.typed.protocols import SendableTask
from shim.interop.typed.steps import CeleryStep


class TypedCalls:
    """A task, and the options of `apply_async` that its calls are sent with."""

    def __init__(self, task: SendableTask, sent_with: Mapping[str, Any] | None = None) -> None:
        self._task, self._sent_with = task, sent_with or {}

    def __repr__(self) -> str:
        return f"<Task {self._task.name}>"

    def options(self, **changes: Any) -> "TypedCalls":
        return TypedCalls(self._task, for_celery_task(self._task, self._sent_with, changes))

    def call(self, /, *args: Any, **kwargs: Any) -> Call[Any]:
        return self._as_step(args, kwargs, None)

    async def enqueue(self, /, *args: Any, **kwargs: Any) -> Job[Any]:
        return await self._as_step(args, kwargs, None).enqueue()

    def enqueue_sync(self, /, *args: Any, **kwargs: Any) -> Job[Any]:
        return self._as_step(args, kwargs, None).enqueue_sync()

    def _as_step(self, args: tuple[Any, ...], kwargs: dict[str, Any], after: Call[Any] | None) -> Call[Any]:
        return CeleryStep(CeleryGuest(self._task.app), self._task, args, kwargs, self._sent_with, after)
