"""A call as Celery's own `Request`, which stores, signals and acknowledges as in Celery's worker."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from billiard.einfo import ExceptionInfo
from celery import Task, exceptions, signals, states
from celery.app import trace
from celery.app.task import Context
from celery.backends.base import DisabledBackend
from celery.exceptions import Ignore, Reject, Retry, SoftTimeLimitExceeded, TimeLimitExceeded
from celery.utils.dispatch.signal import NO_RECEIVERS
from celery.utils.imports import symbol_by_name
from celery.worker.request import Request
from kombu.exceptions import ContentDisallowed, DecodeError
from kombu.message import Message

from shim.bridge import versions
from shim.bridge.worker.chords import mask_chord_errors
from shim.bridge.worker.coroutines import FINISH
from shim.bridge.worker.limits import until_the_body_ends
from shim.bridge.worker.results import WAIT, make_patient
from shim.core.interface.queue import (
    Delivery,
    Effect,
    Fate,
    Outcome,
    StopSharing,
    outcome,
    queries,
    results,
    run_patiently,
)
from shim.interop import bodies, long_chains
from shim.interop.as_celery import tell_waiters
from shim.interop.as_native import native_result
from shim.interop.call import (
    EXITS,
    ClaimedCall,
    Library,
    dead_letter_reason,
    exception_info,
    logger,
    run_hook,
)
from shim.interop.coroutines import finish
from shim.interop.soft_limit import SoftLimit

if TYPE_CHECKING:
    from shim.bridge.worker.runner import BridgedRunner
    from shim.core.interface.runner import Attempt

# A body may go on after its retry, with `throw=False`, and even wait for it.
_EARLIER_RUN_PATIENCE = 2.0

LEFT_TO_STANDALONE = outcome.defer(0.2)


class BridgedCall(ClaimedCall):
    library = Library(signals, exceptions, trace)
    runner: BridgedRunner
    task: Task
    request: Request

    def __init__(self, runner: BridgedRunner, delivery: Delivery, task: Task, is_known: bool) -> None:
        super().__init__(runner, delivery)
        self.task, self.loss_options = task, versions.loss_options(task) if is_known else None
        # The request keeps this callback, so a method of the call would make a reference cycle.
        requeues = self._requeues = list[bool]()
        self.request = symbol_by_name(task.Request)(
            self._as_received(),
            on_reject=lambda logger, errors, requeue: requeues.append(requeue),
            hostname=runner.hostname,
            eventer=runner.eventer,
            app=runner.app,
            task=task,
            body=(self.args, self.kwargs, self.embed),
            decoded=True,
        )
        self.request.request_dict.update(self.embed, is_eager=False)

    def _as_received(self) -> Message:
        message, headers = self.message, dict(self.message.headers)
        # kombu would decompress the body again, with no limit on its size.
        compression, body = headers.pop("compression", None), message.body
        if compression and not self.unreadable:
            body = bodies.decompress(body, str(compression))
        return Message(
            body,
            content_type=message.content_type,
            content_encoding=message.content_encoding,
            delivery_info={**message.properties.get("delivery_info", {}), "redelivered": self.is_redelivered},
            properties=message.properties,
            headers=headers,
            accept=self.runner.accept,
        )

    def start(self, attempt: Attempt) -> None:
        super().start(attempt)
        wait = WAIT.get()
        assert wait is not None
        self._wait = wait
        # Each thread makes a backend of its own, and a database backend connects when it is made.
        for backend in wait.run(lambda: (self.task.backend, self.runner.app.backend)):
            if self.runner.shared_clients:
                self.runner.shared_clients.give_to(backend)
            make_patient(backend)
            mask_chord_errors(backend)
        if self.delivery.waits_on and (steps := self.embed.get("chain")):
            self._complete_chain(steps)

    def _complete_chain(self, steps: list[long_chains.Step]) -> None:
        """Celery's tracer sends the next step, and must be given all that a standalone sender stored."""
        try:
            run_patiently(
                self.runner.app.native.store, lambda: long_chains.complete(steps, self.runner.accept)
            )
        except (long_chains.StepsLost, ContentDisallowed, DecodeError) as error:
            self.unreadable, steps[:] = error, long_chains.without_pages(steps)

    def context(self) -> Context:
        return Context(self.request.request_dict)

    def _stores_failure(self) -> bool:
        task, ignored = self.task, self.request.request_dict.get("ignore_result")
        is_stored = task.store_errors_even_if_ignored or not (task.ignore_result or ignored)
        return bool(is_stored) and not isinstance(task.backend, DisabledBackend)

    def _await_earlier_run(self) -> None:
        """Celery stores RETRY after it has sent the retry, and would overwrite the result of a quick one."""
        store, deadline = self.attempt.host.app.store, time.monotonic() + _EARLIER_RUN_PATIENCE
        while time.monotonic() < deadline:
            if run_patiently(store, lambda: queries.status(self.delivery.id)).states.count("running") < 2:
                return
            time.sleep(0.005)

    def _trace(self, hard_limit: float | None, soft_limit: float | None) -> Outcome:
        request, tracer = self.request, self.runner.tracer(self.task)
        if self.message.headers["retries"]:
            self._await_earlier_run()
        run_hook(request.on_accepted, os.getpid(), time.monotonic())
        soft = SoftLimit(soft_limit, SoftTimeLimitExceeded, request)
        if self.runner.awaits_bodies:
            # Only this slot's thread sees it, and each of its jobs sets it anew.
            FINISH.set(partial(finish, wait=self.attempt.host.wait, interruptions=soft.raised))
        try:
            with self._within(tracer, soft, hard_limit, soft_limit):
                value, info, runtime, shown = tracer(
                    request.id, request.args, request.kwargs, request.request_dict
                )
        except Reject as reject:  # A hook raised it.
            value, info = ExceptionInfo(), trace.TraceInfo(states.REJECTED, reject)
        except EXITS:
            raise
        except BaseException as error:  # Celery's tracer lets `MemoryError` and `CancelledError` through.
            self.attempt.trace = ExceptionInfo().traceback
            self.attempt.has_verdict = not self._wait.has_failed
            return self._fail(error)
        if not info:
            run_hook(request.on_success, (0, shown, runtime))
            return outcome.finished(self._tell(states.SUCCESS, value))
        self.attempt.trace = value.traceback
        wants_another = isinstance(info.retval, Reject) and info.retval.requeue
        self.attempt.has_verdict = not (self._wait.has_failed or wants_another)
        run_hook(request.on_failure, value, return_ok=True)
        return self._ended_with(info.retval)

    def _within(
        self,
        tracer: Callable[..., object],
        limit: SoftLimit,
        hard_limit: float | None,
        soft_limit: float | None,
    ) -> AbstractContextManager[object]:
        host = self.attempt.host
        soft = limit.enforced(host)
        if self.delivery.is_joinable:
            return until_the_body_ends(tracer, self._joinable(), host.hard_limit(hard_limit), soft)
        if not (hard_limit or soft_limit):
            return soft
        return until_the_body_ends(tracer, host.hard_limit(hard_limit), soft)

    @contextmanager
    def _joinable(self) -> Iterator[None]:
        """Whoever reads the result and calls again must get a new job, before this one is settled."""
        try:
            yield
        finally:
            stop = StopSharing(self.delivery.key)
            run_patiently(self.attempt.host.app.store, lambda: self.attempt.apply([stop]))

    def _ended_with(self, error: BaseException) -> Outcome:
        if any(self._requeues):
            return outcome.retry(0, type(error).__name__)
        if isinstance(error, (Retry, Ignore)):
            told = [] if _has_successor(error) else self._tell(states.IGNORED, error)
            return outcome.finished(told, "retrying" if isinstance(error, Retry) else "succeeded")
        if isinstance(error, self.task.throws or ()):
            return outcome.finished(self._tell(states.FAILURE, error), "failed")
        return outcome.dead(dead_letter_reason(error), self._tell(states.FAILURE, error))

    def _tell(self, state: str, value: object) -> list[Effect]:
        """Tell those who wait for the native job that this call began as."""
        stamps = self.message.headers.get("stamps")
        return tell_waiters(stamps, self.delivery.id, state, value, self.attempt.trace)

    def end_as_native(self, ended: Outcome) -> Outcome:
        """Celery's tracer stores the result and continues the workflow, around a body that repeats it."""
        request = self.request

        def repeat(*args: Any, **kwargs: Any) -> object:
            if ended.state == "succeeded":
                return self.native_value(ended)
            raise self.attempt.error or results.error_of(request.id, native_result(ended))

        if ended.state == "aborted":
            self.revoke(is_announced=True)
            return self._revoked_outcome()
        stand_in = self.runner.stand_in(request.type, repeat)
        tracer = self.runner.tracer(stand_in)
        with _without_signals(stand_in):
            value, info, *_ = tracer(request.id, request.args, request.kwargs, request.request_dict)
        told = self._tell(info.state, info.retval) if info else self._tell(states.SUCCESS, value)
        return ended._replace(effects=told)

    def resume(self) -> Outcome:
        """Only a standalone worker saves an ending, and only one can finish it."""
        return LEFT_TO_STANDALONE

    def _store_revoked(self, reason: str, is_stored: bool) -> None:
        store = self.request.store_errors and not is_stored
        self.task.backend.mark_as_revoked(self.request.id, reason, request=self.context(), store_result=store)

    def _revoked_outcome(self) -> Outcome:
        reason = "expired" if self.delivery.fate is Fate.EXPIRED else "revoked"
        return outcome.finished(self._tell(states.REVOKED, reason), "aborted")

    def _time_out(self, limit: float) -> Outcome:
        versions.report_timeout(self.request, limit)
        return self._ended_with(TimeLimitExceeded(limit))

    def _fail_lost(self, error: Exception) -> Outcome:
        if self.delivery.fate is Fate.CONDEMNED:  # Celery's `Request` might ask for yet another delivery.
            return self._fail(error)
        versions.report_loss(self.request, error, has_succeeded=self._stored_state() == states.SUCCESS)
        state = self._stored_state()
        if state == states.RETRY:
            return outcome.finished(state="retrying")
        if state == states.SUCCESS:
            stored = self._wait.run(lambda: self.task.backend.get_task_meta(self.request.id))
            return outcome.finished(self._tell(states.SUCCESS, stored["result"]))
        return self._ended_with(error)

    def _stored_state(self) -> str | None:
        return self._wait.run(super()._stored_state)

    def _fail(self, error: BaseException) -> Outcome:
        request, info = self.request, exception_info(error)
        logger.error("Task handler raised error: %r (in %s[%s])", error, request.name, request.id)
        ended = self._fail_without_hooks(error)
        details = {"args": request.args, "kwargs": request.kwargs, "traceback": info.traceback, "einfo": info}
        signals.task_failure.send(sender=self.task, task_id=request.id, exception=error, **details)
        request.send_event("task-failed", exception=repr(error), traceback=info.traceback)
        return ended

    def _fail_without_hooks(self, error: BaseException) -> Outcome:
        self.task.backend.mark_as_failure(
            self.request.id, error, request=self.context(), store_result=self.request.store_errors
        )
        return outcome.dead(dead_letter_reason(error), self._tell(states.FAILURE, error))


@contextmanager
def _without_signals(sender: Task) -> Iterator[None]:
    """They were sent around the native body. A signal skips a sender that it has noted as unheard."""
    muted = (signals.task_prerun, signals.task_postrun, signals.task_success, signals.task_failure)
    for signal in muted:
        signal.sender_receivers_cache[sender] = NO_RECEIVERS
    try:
        yield
    finally:
        for signal in muted:
            signal.sender_receivers_cache.pop(sender, None)


def _has_successor(error: Retry | Ignore) -> bool:
    """Whether `retry` or `replace` raised it. Celery marks a replacement only by this text."""
    return error.sig is not None if isinstance(error, Retry) else error.args == ("Replaced by new task",)
