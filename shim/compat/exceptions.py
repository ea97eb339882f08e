"""Celery's errors and warnings. Those that it takes from billiard and kombu are the very same classes."""

from __future__ import annotations

from datetime import datetime
from numbers import Number
from types import TracebackType
from typing import TYPE_CHECKING, Any, NoReturn

from billiard.exceptions import SoftTimeLimitExceeded as SoftTimeLimitExceeded
from billiard.exceptions import Terminated as Terminated
from billiard.exceptions import TimeLimitExceeded as TimeLimitExceeded
from billiard.exceptions import WorkerLostError as WorkerLostError
from kombu.exceptions import OperationalError as OperationalError
from kombu.utils.encoding import safe_repr

if TYPE_CHECKING:
    from shim.compat.canvas import Signature


def reraise(tp: object, value: BaseException, tb: TracebackType | None = None) -> NoReturn:
    raise value.with_traceback(tb)


class CeleryWarning(UserWarning):
    """The base of the warnings here."""


class AlwaysEagerIgnored(CeleryWarning):
    """`send_task` sends a real message even in eager mode."""


class DuplicateNodenameWarning(CeleryWarning):
    """Several workers answer to one name."""


class DuplicateTaskNameWarning(CeleryWarning):
    """Several tasks claim one name."""


class FixupWarning(CeleryWarning):
    """A framework's integration could not be installed."""


class NotConfigured(CeleryWarning):
    """No configuration module was found."""


class SecurityWarning(CeleryWarning):
    """The set-up may be unsafe."""


class CPendingDeprecationWarning(PendingDeprecationWarning):
    """Something will be deprecated."""


class CDeprecationWarning(DeprecationWarning):
    """Something is deprecated."""


class CeleryError(Exception):
    """The base of the errors here."""


class ImproperlyConfigured(CeleryError):
    """The settings cannot be used as they are."""


class SecurityError(CeleryError):
    """A safety check failed."""


class TaskPredicate(CeleryError):
    """Raised by a task to tell the worker what to do with it."""


class Retry(TaskPredicate):
    """The task has been sent again. `when` is the delay in seconds, or the time."""

    def __init__(
        self,
        message: str | None = None,
        exc: BaseException | str | None = None,
        when: float | datetime | None = None,
        is_eager: bool = False,
        sig: Signature | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(message, exc, when, **kwargs)
        self.message = message
        self.exc = None if isinstance(exc, str) else exc
        self.excs = exc if exc is None or isinstance(exc, str) else safe_repr(exc)
        self.when = when
        self.is_eager = is_eager
        self.sig = sig

    def humanize(self) -> str:
        return f"in {self.when}s" if isinstance(self.when, Number) else f"at {self.when}"

    def __str__(self) -> str:
        cause = f": {self.excs}" if self.excs else ""
        return self.message or f"Retry {self.humanize()}{cause}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


RetryTaskError = Retry


class Ignore(TaskPredicate):
    """End the task without recording any state."""


class Reject(TaskPredicate):
    """Give the message back (`requeue=True`) or set it aside."""

    def __init__(self, reason: object = None, requeue: bool = False) -> None:
        super().__init__(reason, requeue)
        self.reason = reason
        self.requeue = requeue

    def __repr__(self) -> str:
        return f"reject requeue={self.requeue}: {self.reason}"


class TaskError(CeleryError):
    """The base of errors about one task."""


class QueueNotFound(KeyError, TaskError):
    """The queue is not in `task_queues`, and missing queues are not created."""


class IncompleteStream(TaskError):
    """A result that was needed is not ready."""


class NotRegistered(KeyError, TaskError):
    """No task has this name."""

    def __repr__(self) -> str:
        return f"No task is registered as {self}. Import the module that defines it."


class AlreadyRegistered(TaskError):
    """A task already has this name."""


class TimeoutError(TaskError):
    """The result did not come in time."""


class MaxRetriesExceededError(TaskError):
    """The task has used up its retries."""

    def __init__(self, *args: object, task_args: Any = None, task_kwargs: Any = None) -> None:
        super().__init__(*args)
        self.task_args = [] if task_args is None else task_args
        self.task_kwargs = {} if task_kwargs is None else task_kwargs


class TaskRevokedError(TaskError):
    """The task was revoked or expired, so it has no result."""


class InvalidTaskError(TaskError):
    """The message or the task's definition is malformed."""


class ChordError(TaskError):
    """A member of the chord failed."""


class BackendError(Exception):
    """The result backend failed."""


class BackendGetMetaError(BackendError):
    """A result could not be read."""

    def __init__(self, *args: object, task_id: str = "") -> None:
        super().__init__(*args)
        self.task_id = task_id

    def __repr__(self) -> str:
        return f"{super().__repr__()} task_id:{self.task_id}"


class BackendStoreError(BackendError):
    """A result could not be written."""

    def __init__(self, *args: object, state: str = "", task_id: str = "") -> None:
        super().__init__(*args)
        self.state = state
        self.task_id = task_id

    def __repr__(self) -> str:
        return f"{super().__repr__()} state:{self.state} task_id:{self.task_id}"


class WorkerShutdown(SystemExit):
    """Stop the worker once its running tasks end."""


class WorkerTerminate(SystemExit):
    """Stop the worker now."""


SystemTerminate = WorkerTerminate


def __getattr__(name: str) -> Any:
    if name == "CeleryCommandException":  # It extends a class of click's, which only commands need to import.
        from shim.compat.utils._command_error import CeleryCommandException

        return CeleryCommandException
    raise AttributeError(name)
