"""What interop and the bridge use of an app and its parts, whether they are compat's or Celery's.

A member belongs here only if both libraries have it, in every supported version.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from datetime import datetime

    from kombu import Connection, Queue

    from shim.core.interface.queue import App


class CeleryConf(Protocol):
    """`app.conf`. The values are the user's, so they have no types."""

    def get(self, key: str, default: Any = None) -> Any: ...

    def __getattr__(self, key: str) -> Any: ...


class CeleryRequest(Protocol):
    """`task.request`, which both libraries call a `Context`."""

    id: str | None
    root_id: str | None
    parent_id: str | None
    group: str | None
    retries: int


class CeleryBackend(Protocol):
    """A result backend. Each library's backend takes only its own kind of `request`."""

    @property
    def persistent(self) -> bool: ...

    def as_uri(self) -> str: ...

    def get_state(self, task_id: str) -> str: ...

    def mark_as_revoked(
        self, task_id: str, reason: str = ..., *, request: Any = ..., store_result: bool = ...
    ) -> object: ...

    def mark_as_failure(
        self, task_id: str, exc: BaseException, *, request: Any = ..., store_result: bool = ...
    ) -> object: ...


class CeleryTask(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def backend(self) -> CeleryBackend: ...

    @property
    def request(self) -> CeleryRequest: ...

    @property
    def acks_late(self) -> bool | None: ...

    @property
    def reject_on_worker_lost(self) -> bool | None: ...

    @property
    def run(self) -> Callable[..., object]: ...

    @property
    def rate_limit(self) -> str | float | None: ...

    @property
    def time_limit(self) -> float | None: ...

    @property
    def soft_time_limit(self) -> float | None: ...

    @property
    def throws(self) -> tuple[type[BaseException], ...]: ...

    def _get_exec_options(self) -> dict[str, Any]:
        """The task's own options for a send. Celery has no public way to list them."""


class WorkerRequest(Protocol):
    """A `celery.worker.request.Request`, which is the worker's view of a call."""

    @property
    def id(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def argsrepr(self) -> str: ...

    @property
    def kwargsrepr(self) -> str: ...

    @property
    def eta(self) -> "datetime | None": ...

    @property
    def time_limits(self) -> Sequence[float | None] | None: ...

    @property
    def request_dict(self) -> Mapping[str, Any]: ...

    def on_timeout(self, soft: bool, timeout: float) -> None: ...

    def send_event(self, type: str, **fields: Any) -> None: ...


class EventSender(Protocol):
    """An `EventDispatcher`."""

    @property
    def enabled(self) -> bool: ...

    def send(self, type: str, **fields: Any) -> object: ...


class CeleryRouter(Protocol):
    def route(
        self, options: dict[str, Any], name: str, args: Any, kwargs: Any, task_type: Any, /
    ) -> Mapping[str, Any]: ...


class CeleryAMQP(Protocol):
    @property
    def queues(self) -> Mapping[str, "Queue"]: ...

    @property
    def router(self) -> CeleryRouter: ...


class CeleryApp(Protocol):
    @property
    def main(self) -> str | None: ...

    @property
    def conf(self) -> CeleryConf: ...

    @property
    def tasks(self) -> Mapping[str, CeleryTask]: ...

    @property
    def _tasks(self) -> Mapping[str, CeleryTask]:
        """The tasks that exist so far. Celery has no public way to read them without finalizing the app."""

    @property
    def backend(self) -> CeleryBackend: ...

    @property
    def amqp(self) -> CeleryAMQP: ...

    @property
    def native(self) -> "App":
        """The core's app. The bridge adds this property to Celery's class."""

    def __hash__(self) -> int: ...

    def connection_for_write(self, *, transport_options: dict[str, object] = ...) -> "Connection": ...
