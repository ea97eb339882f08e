"""One delivery as a Celery call: what both modes do alike, and the endings that each must supply."""

from __future__ import annotations

import logging
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from traceback import TracebackException
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, ParamSpec

from billiard.einfo import ExceptionInfo

from shim.core.interface.queue import Fate, described, results
from shim.core.interface.runner import Interrupted, mask_logs_of
from shim.interop import chord_claims, hidden, messages, replays, retention
from shim.interop.as_native import native_result
from shim.interop.revoke import ENDED, stored_state
from shim.interop.summary import summary_to_keep
from shim.interop.typed.portable import portable_result

if TYPE_CHECKING:
    from types import ModuleType

    from shim.core.interface.queue import Delivery, Outcome
    from shim.core.interface.runner import Attempt
    from shim.interop.policy import LossOptions
    from shim.interop.protocols import CeleryRequest, CeleryTask, WorkerRequest
    from shim.interop.runner import CeleryRunner

P = ParamSpec("P")

EXITS = (SystemExit, KeyboardInterrupt, Interrupted)
"""These unwind a task's slot. Any other exception is the task's failure."""

_HOW_LOST = {
    Fate.LOST: "its worker stopped renewing its lease",
    Fate.STOPPED: "its worker shut down without waiting for it",
}

logger = logging.getLogger("celery.worker.request")
_received_logger = logging.getLogger("celery.worker.strategy")
_consumer_logger = logging.getLogger("celery.worker.consumer.consumer")
mask_logs_of(logger.name, _received_logger.name, _consumer_logger.name)
mask_logs_of("celery.app.trace", "celery.backends.base", "celery.utils.dispatch.signal", "celery.worker")
# Celery's tracer reports a hook's error as a warning, and its backends log a chord's.
mask_logs_of("py.warnings", "celery.backends.redis", "celery.app.builtins")


class Library(NamedTuple):
    """Three modules of compat or of Celery. Applications assign to their names, so each is read when used."""

    signals: ModuleType
    exceptions: ModuleType
    trace: ModuleType


class ClaimedCall(ABC):
    """A call can be read in any process. Only one that was started can end."""

    library: ClassVar[Library]
    task: CeleryTask
    request: WorkerRequest
    loss_options: LossOptions | None
    """None if this worker lacks the call's task, and `task` is a stand-in."""
    unreadable: Exception | None = None

    def __init__(self, runner: CeleryRunner[Any], delivery: Delivery) -> None:
        self.runner, self.delivery = runner, delivery
        message = None
        try:
            message = messages.unpack(delivery.payload, delivery.id, delivery.name, delivery.queue)
            self.args, self.kwargs, self.embed = message.decode(runner.accept)
        except Exception as error:
            self.unreadable, self.args, self.kwargs, self.embed = error, [], {}, {}
        self.message = message or messages.Message(
            {"id": delivery.id, "task": delivery.name}, {}, b"", "", ""
        )
        self._attempt_number = replays.attempt_number(self.message.headers, delivery)
        self.message.headers.update(replays.fresh_headers(self.message.headers, delivery))  # type: ignore[typeddict-item]
        self.is_redelivered = delivery.attempt > 1 or delivery.fate is not Fate.FRESH

    def start(self, attempt: Attempt) -> None:
        self.attempt, message = attempt, self.message
        attempt.attempt = self._attempt_number
        attempt.summary = summary_to_keep(message.headers, message.content_type, self.args, self.kwargs)
        attempt.find_hidden = partial(_find_hidden, self.runner, self.message)
        attempt.retention = retention.of_task(self.task, attempt.retention)

    def result_life(self) -> float:
        """For how many seconds the backend keeps the call's failure."""
        if not self._stores_failure():
            return 0.0
        return retention.result_life(
            getattr(self.task.backend, "expires", self.runner.app.conf.get("result_expires"))
        )

    @abstractmethod
    def _stores_failure(self) -> bool: ...

    @abstractmethod
    def context(self) -> CeleryRequest:
        """What the task would see as `self.request`."""

    @abstractmethod
    def _trace(self, hard_limit: float | None, soft_limit: float | None) -> Outcome | None:
        """Run the task in this mode's tracer."""

    @abstractmethod
    def _store_revoked(self, reason: str, is_stored: bool) -> None:
        """Store the state, unless it `is_stored` already, and tell the workflow."""

    @abstractmethod
    def _revoked_outcome(self) -> Outcome | None: ...

    @abstractmethod
    def _fail_without_hooks(self, error: Exception) -> Outcome | None: ...

    @abstractmethod
    def _time_out(self, limit: float) -> Outcome | None: ...

    @abstractmethod
    def _fail_lost(self, error: Exception) -> Outcome | None: ...

    @abstractmethod
    def resume(self) -> Outcome | None:
        """Finish a call that had ended when its worker was lost."""

    @abstractmethod
    def end_as_native(self, ended: Outcome) -> Outcome | None:
        """End the call as the native task that ran in its place did."""

    def execute(self) -> Outcome | None:
        attempt, task, runner = self.attempt, self.task, self.runner
        attempt.args, attempt.kwargs = self.args, self.kwargs
        # A fresh job may be a repeat too, of a message that a lost Celery worker had.
        if self.embed.get("chord") and not self.delivery.member_of:
            chord_claims.wait_out(task.backend, self.message.headers.get("group") or "")
        self._announce_received()
        hard, soft = self.request.time_limits or (None, None)
        hard = hard or task.time_limit or runner.time_limit
        soft = soft or task.soft_time_limit or runner.soft_time_limit
        return self._trace(hard and float(hard), soft and float(soft))

    def _announce_received(self) -> None:
        request, library = self.request, self.library
        if _received_logger.isEnabledFor(logging.INFO):
            data = {"id": request.id, **self._shown(), "eta": request.eta}
            _received_logger.info(library.trace.LOG_RECEIVED, data, extra={"data": data})
        if library.signals.task_received.receivers:
            library.signals.task_received.send(sender=self.runner.consumer, request=request)
        if self.runner.eventer:
            names = ("root_id", "parent_id", "retries", "eta", "expires")
            fields = {name: request.request_dict.get(name) for name in names}
            request.send_event("task-received", **self._shown(), **fields)

    def announce_native_start(self) -> None:
        """Monitors follow a Celery call by its events, whichever kind of task runs it."""
        self._announce_received()
        self.request.send_event("task-started")

    def announce_native_end(self, ended: Outcome) -> None:
        attempt, send = self.attempt, self.request.send_event
        if ended.state == "succeeded":
            shown = described.describe(results.value_of(attempt.id, native_result(ended)))
            send("task-succeeded", result=shown[:1024], runtime=time.monotonic() - attempt.started)
        elif ended.state == "aborted":
            send("task-revoked", **revocation(self.delivery))
        elif ended.state:
            event = "task-retried" if ended.state == "retrying" else "task-failed"
            send(event, exception=attempt.mask(repr(attempt.error)), traceback=attempt.mask(attempt.trace))

    def native_value(self, ended: Outcome) -> Any:
        """What the native task returned, in a form that the result serializer takes."""
        value = results.value_of(self.delivery.id, native_result(ended))
        signature = self.attempt.host.app.tasks[self.delivery.name].signature
        return portable_result(signature, value, self.runner.app.conf.result_serializer)

    def _shown(self) -> dict[str, str]:
        return {"name": self.request.name, "args": self.request.argsrepr, "kwargs": self.request.kwargsrepr}

    def revoke(self, *, is_announced: bool = False) -> Outcome | None:
        """`is_announced` says that the event and the signal have been sent."""
        delivery = self.delivery
        expired, terminated = delivery.fate is Fate.EXPIRED, delivery.fate is Fate.TERMINATED
        # Log parsers match this line, so it is Celery's.
        verb = "Terminated" if terminated else "Discarding"
        logger.info("%s revoked task: %s[%s]", verb, self.request.name, delivery.id)
        reason = "expired" if expired else "terminated" if terminated else "revoked"
        # If the revoke itself stored the state, the id may be in use again by now.
        is_stored = delivery.detail == "announced"
        # A call that waited for another with its id leaves that one's ending in place.
        self._store_revoked(
            reason, is_stored or (bool(delivery.deferred_since) and self._stored_state() in ENDED)
        )
        if not is_announced:
            details = revocation(delivery)
            self.request.send_event("task-revoked", **details)
            self.library.signals.task_revoked.send(sender=self.task, request=self.context(), **details)
        return self._revoked_outcome()

    def _stored_state(self) -> str | None:
        return stored_state(self.task.backend, self.delivery.id)

    def wait_for_task(self) -> Outcome | None:
        name = self.delivery.name
        if self.delivery.deferred_since is None:
            _consumer_logger.warning(
                "Received unregistered task of type %r. It waits for a worker that has it. "
                "If this one should, import its module, as with `include`.",
                name,
            )
            details = {"name": name, "id": self.delivery.id, "exc": KeyError(name), "message": self.message}
            self.library.signals.task_unknown.send(sender=self.runner.consumer, **details)
        return self.attempt.wait_for_its_task() or self.give_up(self.library.exceptions.NotRegistered(name))

    def refuse(self) -> Outcome | None:
        error, delivery = self.unreadable, self.delivery
        assert error is not None
        logger.critical("Can't decode message body of %s[%s]: %r", delivery.name, delivery.id, error)
        self.library.signals.task_rejected.send(sender=self.runner.consumer, message=self.message, exc=error)
        return self.give_up(error)

    def give_up(self, error: Exception) -> Outcome | None:
        """Fail the call without any of its task's code."""
        self.attempt.has_verdict = False
        logger.error("Task %s[%s] is a dead letter: %r", self.delivery.name, self.delivery.id, error)
        ended = self._fail_without_hooks(error)
        self.request.send_event("task-failed", exception=repr(error), traceback=None)
        return ended

    def time_out(self) -> Outcome | None:
        limit, self.attempt.has_verdict = float(self.delivery.detail), True
        return self._time_out(int(limit) if limit.is_integer() else limit)

    def fail_lost(self) -> Outcome | None:
        # Error trackers group by the start of this text, so that part is Celery's.
        cause = _HOW_LOST.get(self.delivery.fate) or self.delivery.detail or _HOW_LOST[Fate.LOST]
        return self._fail_lost(
            self.library.exceptions.WorkerLostError(f"Worker exited prematurely: {cause}.")
        )


def _find_hidden(runner: CeleryRunner[Any], message: messages.Message) -> frozenset[str] | None:
    """The task may have changed its arguments, so they are read again where that runs none of its code."""
    with suppress(Exception):  # A message that cannot be read has nothing to quote.
        is_json = message.content_type == "application/json"
        body = replace(message).decode(runner.accept) if is_json else message.payload
        return hidden.hidden_values(runner.app, message.headers, *body)
    return None


def revocation(delivery: Delivery) -> dict[str, Any]:
    """The details of `task_revoked`. Receivers such as django-structlog's read the signal's name."""
    terminated = delivery.fate is Fate.TERMINATED
    number = int(delivery.detail) if terminated else None
    signum = signal.Signals(number) if number in set(signal.Signals) else number
    return {"terminated": terminated, "signum": signum, "expired": delivery.fate is Fate.EXPIRED}


def run_hook(hook: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> None:
    """An error in an application's hook must not keep the job from being settled."""
    try:
        hook(*args, **kwargs)
    except Exception:
        logger.exception("The hook %s raised", getattr(hook, "__qualname__", hook))


def exception_info(error: BaseException) -> ExceptionInfo:
    """The `einfo` of an error that no task raised."""
    try:
        raise error
    except type(error):
        return ExceptionInfo()


def dead_letter_reason(error: BaseException) -> str:
    """`TracebackException` gives the error's text even if its `__str__` raises."""
    return f"{type(error).__name__}: {TracebackException(type(error), error, None)}"
