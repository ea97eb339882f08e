"""Tasks that a caller can ask to stop. The task checks `is_aborted()` wherever stopping is safe."""

from typing import Any

from shim.compat.app.task import Task
from shim.compat.result import AsyncResult

ABORTED = "ABORTED"


class AbortableAsyncResult(AsyncResult[Any]):
    def is_aborted(self) -> bool:
        return self.state == ABORTED

    def abort(self) -> None:
        self.backend.store_result(self.id, None, ABORTED)


class AbortableTask(Task[..., Any]):
    def AsyncResult(self, task_id: str, **kwargs: Any) -> AbortableAsyncResult:
        return AbortableAsyncResult(task_id, backend=self.backend, app=self.app)

    def is_aborted(self, **kwargs: Any) -> bool:
        task_id = kwargs.get("task_id", self.request.id)
        return task_id is not None and self.AsyncResult(task_id).is_aborted()
