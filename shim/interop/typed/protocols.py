"""What typed calls use of a Celery app and its parts, whether they are compat's or Celery's."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from shim.interop.protocols import CeleryApp, CeleryBackend, CeleryTask
from shim.launch import StandaloneApp


class ResultStore(CeleryBackend, Protocol):
    def get_task_meta(self, task_id: str) -> Mapping[str, Any]: ...

    def forget(self, task_id: str) -> object: ...


class Control(Protocol):
    def ping(self, *, timeout: float, limit: int) -> list[Mapping[str, object]]: ...

    def broadcast(
        self, command: str, *, arguments: Mapping[str, object], reply: bool, timeout: float
    ) -> list[Mapping[str, Any]]: ...

    def revoke(self, task_id: list[str], *, terminate: bool, signal: str) -> object: ...


class SendingApp(CeleryApp, Protocol):
    @property
    def tasks(self) -> Mapping[str, "SendableTask"]: ...

    @property
    def backend(self) -> ResultStore: ...

    @property
    def control(self) -> Control: ...

    @property
    def current_worker_task(self) -> CeleryTask | None: ...

    def signature(self, stored: Mapping[str, Any], /) -> Any: ...


class SendableTask(CeleryTask, Protocol):
    """Applications override the methods as they like, so those have no types."""

    ignore_result: bool | None
    serializer: str
    apply_async: Callable[..., Any]
    signature: Callable[..., Any]

    @property
    def app(self) -> SendingApp: ...

    @property
    def backend(self) -> ResultStore: ...


def is_on_celery(app: CeleryApp) -> bool:
    """Whether the app is real Celery's, so that a call may be on Celery's broker."""
    return not isinstance(app, StandaloneApp)


class TaskLibrary(NamedTuple):
    """What compat or Celery lends to a native task's run."""

    signals: ModuleType
    as_current: Callable[[Any, Any], AbstractContextManager[None]]
    """Given a task and a request, it makes them the current ones of this context."""
