"""A task's options, and how its class takes the rest of them from an app."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from shim.compat._state import get_current_app
from shim.compat.app.annotations import Overrides
from shim.compat.utils.threads import LocalStack

if TYPE_CHECKING:
    from datetime import datetime, timedelta

    from kombu import Exchange, Queue

    from shim.compat.app.base import Celery
    from shim.compat.worker import request


class _BoundApp:
    """`Task.app`, on the class too. A class that has no app yet takes the current one."""

    def __get__(self, task: object, cls: type[TaskOptions]) -> Celery:
        return (cls.__bound__ and cls._app) or cls._get_app()

    def __set__(self, task: TaskOptions, app: Celery) -> None:
        type(task).bind(app)


class TaskOptions:
    Request: str | type[request.Request] = "celery.worker.request:Request"

    name: str = None  # type: ignore[assignment]
    abstract = True
    typing: bool | None = None
    max_retries: int | None = 3
    default_retry_delay: float = 180
    expires: float | datetime | timedelta | None = None
    throws: tuple[type[BaseException], ...] = ()
    trail = True
    send_events = True
    resultrepr_maxsize = 1024

    # Each of these that is still None when the task meets its app takes the value of a setting.
    serializer: str | None = None
    rate_limit: str | float | None = None
    priority: int | None = None
    time_limit: float | None = None
    soft_time_limit: float | None = None
    track_started: bool | None = None
    acks_late: bool | None = None
    acks_on_failure_or_timeout: bool | None = None
    acks_on_failure: bool | None = None
    acks_on_timeout: bool | None = None
    reject_on_worker_lost: bool | None = None
    retry_on_worker_lost: bool | None = None
    ignore_result: bool | None = None
    store_eager_result: bool | None = None
    store_errors_even_if_ignored: bool | None = None
    from_config: ClassVar[tuple[tuple[str, str], ...]] = (
        ("rate_limit", "task_default_rate_limit"),
        ("priority", "task_default_priority"),
        *(
            (name, f"task_{name}")
            for name in (
                *("serializer", "time_limit", "soft_time_limit", "track_started", "acks_late"),
                *("acks_on_failure_or_timeout", "acks_on_failure", "acks_on_timeout"),
                *("reject_on_worker_lost", "retry_on_worker_lost"),
                *("ignore_result", "store_eager_result", "store_errors_even_if_ignored"),
            )
        ),
    )

    # A task has these only if it was given them.
    queue: str | Queue | None
    exchange: str | Exchange | None
    routing_key: str | None
    compression: str | None
    autoretry_for: Sequence[type[BaseException]]
    dont_autoretry_for: Sequence[type[BaseException]]
    retry_kwargs: dict[str, Any]
    retry_backoff: bool | float
    retry_backoff_max: float
    retry_jitter: bool

    app = _BoundApp()
    request_stack = LocalStack()
    __bound__ = False
    _app: Celery | None = None

    @classmethod
    def bind(cls, app: Celery) -> Celery:
        first_time = not vars(cls).get("__bound__")
        cls.__bound__, cls._app = True, app
        if cls.typing is None:
            cls.typing = app.strict_typing
        for attribute, setting in cls.from_config:
            if getattr(cls, attribute, None) is None:
                setattr(cls, attribute, app.conf[setting])
        if first_time:
            cls.annotate()
            cls.request_stack = LocalStack()
        for attribute in ("acks_on_failure", "acks_on_timeout"):
            if getattr(cls, attribute) is None:
                setattr(cls, attribute, cls.acks_on_failure_or_timeout)
        cls.on_bound(app)
        return app

    @classmethod
    def _get_app(cls) -> Celery:
        app = cls._app or get_current_app()
        if not cls.__bound__:
            cls.bind(app)
        return app

    @classmethod
    def on_bound(cls, app: Celery) -> None:
        """`bind` calls this when the class has taken its defaults from `app`."""

    @classmethod
    def annotate(cls) -> None:
        overrides = Overrides.of(cls)
        for name, value in overrides.attributes.items():
            setattr(cls, name, value)
        for name, wrapper in overrides.wrappers.items():
            cls.add_around(name, wrapper)

    @classmethod
    def add_around(cls, attr: str, around: Callable[..., Any]) -> None:
        method = getattr(cls, attr)
        method = getattr(method, "__wrapped__", method)
        wrapper: Any = around(method)
        wrapper.__wrapped__ = method
        setattr(cls, attr, wrapper)
