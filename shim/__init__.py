"""A typed Redis task queue. Celery's API on top of it is in `shim.compat`."""

from shim.core.app import App
from shim.core.context import TaskContext, current_task
from shim.core.dead import DeadLetter
from shim.core.errors import (
    AccessDenied,
    BrokerError,
    ConfigError,
    DeadlineExceeded,
    DuplicateTaskError,
    IdleUnavailable,
    JobAborted,
    JobFailed,
    PayloadError,
    ResultTimeout,
    Retry,
    ShimError,
    WorkerGone,
)
from shim.core.fleet import WorkerHandle
from shim.core.job import Job, Status
from shim.core.middleware import Middleware, Outgoing
from shim.core.progress import Progress
from shim.core.queries import QueueSize
from shim.core.task import Task
from shim.core.workflow import Call, gather

__version__ = "0.1.0"

__all__ = [
    "AccessDenied",
    "App",
    "BrokerError",
    "Call",
    "ConfigError",
    "DeadLetter",
    "DeadlineExceeded",
    "DuplicateTaskError",
    "IdleUnavailable",
    "Job",
    "JobAborted",
    "JobFailed",
    "Middleware",
    "Outgoing",
    "PayloadError",
    "Progress",
    "QueueSize",
    "ResultTimeout",
    "Retry",
    "ShimError",
    "Status",
    "Task",
    "TaskContext",
    "WorkerGone",
    "WorkerHandle",
    "current_task",
    "gather",
]
