"""A call in a standalone worker, and each way in which it can end."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from billiard.einfo import ExceptionInfo

from shim.compat import exceptions, signals, states
from shim.compat._run.ending import Ending
from shim.compat._run.log_lines import LogLines
from shim.compat._run.settlement import Settlement
from shim.compat._run.tracer import announce_failure, keeps
from shim.compat._send import stored_steps
from shim.compat._state import _task_stack
from shim.compat._tasks.context import Context, custom_headers
from shim.compat.app import trace
from shim.compat.backends.base import DisabledBackend
from shim.compat.exceptions import Reject, Retry, TaskRevokedError, TimeLimitExceeded, WorkerLostError
from shim.core.interface.queue import Delivery, Fate, results
from shim.interop import revoke
from shim.interop.as_native import native_result
from shim.interop.call import ClaimedCall, Library, exception_info, logger, run_hook
from shim.interop.soft_limit import SoftLimit

if TYPE_CHECKING:
    from shim.compat._run.runner import Prepared, StandaloneRunner
    from shim.compat.app.task import Task
    from shim.compat.worker.request import Request
    from shim.core.interface.queue import Outcome
    from shim.core.interface.runner import Attempt


class StandaloneCall(ClaimedCall):
    """`fields` become the task's `Context`. `request` is the worker's view of the same call."""

    library = Library(signals, exceptions, trace)
    runner: StandaloneRunner
    task: Task
    request: Request

    def __init__(
        self, runner: StandaloneRunner, delivery: Delivery, prepared: Prepared, is_known: bool
    ) -> None:
        super().__init__(runner, delivery)
        self.task, self._tracer, request_class = prepared
        self.loss_options = self.task if is_known else None
        self.fields = self._fields()
        if delivery.waits_on:
            self.fields["_complete_chain"] = partial(stored_steps.complete, runner.app)
        self.request = request_class(
            self.message,
            hostname=runner.hostname,
            eventer=runner.eventer,
            app=runner.app,
            task=self.task,
            request_dict=self.fields,
        )

    def _fields(self) -> dict[str, Any]:
        delivery, headers, properties = self.delivery, self.message.headers, self.message.properties
        custom, embed = custom_headers(headers), self.embed
        if isinstance(nested := headers.get("headers"), dict):  # Sentry puts its headers there.
            custom = {**(custom or {}), **nested}
        return {
            **headers,
            "id": delivery.id,
            "args": self.args,
            "kwargs": self.kwargs,
            "callbacks": embed.get("callbacks"),
            "errbacks": embed.get("errbacks"),
            "chain": embed.get("chain"),
            "chord": embed.get("chord"),
            "headers": custom,
            "properties": properties,
            "reply_to": properties.get("reply_to"),
            "correlation_id": properties.get("correlation_id"),
            "hostname": self.runner.hostname,
            "is_eager": False,
            "delivery": delivery,
            "member_of": delivery.member_of,
            "delivery_info": {
                **properties.get("delivery_info", {}),
                "priority": properties.get("priority"),
                "redelivered": self.is_redelivered,
            },
        }

    def start(self, attempt: Attempt) -> None:
        super().start(attempt)
        self.settlement = Settlement(attempt, self.runner.app)

    def context(self) -> Context:
        return Context(self.fields, called_directly=False)

    def _stores_failure(self) -> bool:
        return keeps(self.task, self.context(), error=True) and not isinstance(
            self.task.backend, DisabledBackend
        )

    def _trace(self, hard_limit: float | None, soft_limit: float | None) -> Outcome | None:
        if self.is_redelivered and self._end_if_succeeded():
            return self.settlement.outcome()
        request, attempt = self.request, self.attempt
        attempt.headers = self.fields["headers"] or {}
        self.settlement.soft_limit = SoftLimit(soft_limit, exceptions.SoftTimeLimitExceeded, request)
        run_hook(request.on_accepted, os.getpid(), time.monotonic())
        # The settlement refers to `self.fields`, and a cycle would keep the arguments until a collection.
        fields = {**self.fields, "_writer": self.settlement}
        try:
            if hard_limit:
                self.settlement.limit(hard_limit)
            value, info, runtime, _ = self._tracer(fields["id"], fields["args"], fields["kwargs"], fields)
        finally:
            self.settlement.end_body()
        if info is None:
            run_hook(request.on_success, (0, value, runtime or 0.0))
        elif isinstance(info.retval, Reject):
            return self._reject(info.retval, value)
        else:
            value.exception = info.retval  # Celery's main process receives it unwrapped.
            run_hook(request.on_failure, value, return_ok=True)
        return self.settlement.outcome()

    def _end_if_succeeded(self) -> bool:
        """The backend may have a success that the worker was lost too soon to tell the queue of."""
        task, context = self.task, self.context()
        is_wanted = task.app.conf.worker_deduplicate_successful_tasks and task.acks_late
        if not is_wanted or revoke.stored_state(task.backend, context.id) != states.SUCCESS:
            return False
        logger.info("Task %s[%s] is skipped: it already completed successfully", task.name, context.id)
        ending = Ending(states.SUCCESS, task.backend.get_result(context.id), keep=False)
        self.settlement.close(task, context, ending, watched=False)
        return True

    def _reject(self, reject: Reject, einfo: ExceptionInfo) -> Outcome | None:
        requeue = bool(reject.requeue and self.task.acks_late)
        self.request.send_event("task-rejected", requeue=requeue)
        if requeue:
            return self.settlement.requeue("Reject")
        self.attempt.has_verdict &= not reject.requeue  # It asked for another delivery.
        with self._as_current() as context:
            self._close(context, states.FAILURE, reject, einfo.traceback)
            announce_failure(self.task, context, reject, einfo.traceback, einfo)
        run_hook(self.request.on_failure, einfo, return_ok=True)
        return self.settlement.outcome()

    def end_as_native(self, ended: Outcome) -> Outcome | None:
        result, context = native_result(ended), self.context()
        if ended.state == "succeeded":
            ending = Ending(states.SUCCESS, self.native_value(ended))
        elif ended.state == "aborted":
            ending = Ending(states.REVOKED, TaskRevokedError("revoked"))
        else:
            error = results.error_of(self.delivery.id, result)
            ending = Ending(states.FAILURE, self.attempt.error or error, error.traceback)
        ending.keep = keeps(self.task, context, error=ending.state != states.SUCCESS)
        self.settlement.close(self.task, context, ending, watched=False)
        return self.settlement.outcome()

    def resume(self) -> Outcome | None:
        return self.settlement.resume(self.task, self.context()) or self.fail_lost()

    def _store_revoked(self, reason: str, is_stored: bool) -> None:
        context = self.context()
        keep = not is_stored and keeps(self.task, context, error=True)
        ending = Ending(states.REVOKED, TaskRevokedError(reason), keep=keep)
        self.settlement.close(self.task, context, ending, watched=True)

    def _revoked_outcome(self) -> Outcome | None:
        return self.settlement.outcome()

    def _fail_without_hooks(self, error: Exception) -> Outcome | None:
        self._close(self.context(), states.FAILURE, error, None)
        return self.settlement.outcome()

    def _time_out(self, limit: float) -> Outcome | None:
        run_hook(self.request.on_timeout, False, limit)
        if self.task.acks_late and not self.task.acks_on_timeout:
            return self.settlement.requeue("TimeLimitExceeded")
        return self._fail(TimeLimitExceeded(limit))

    def _fail_lost(self, error: Exception) -> Outcome | None:
        fate, task = self.delivery.fate, self.task
        if task.retry_on_worker_lost and fate is not Fate.CONDEMNED:
            with self._as_current() as context:
                try:
                    task.retry(exc=error)
                except Retry as retry:
                    einfo = ExceptionInfo()
                    self._close(context, states.RETRY, error, einfo.traceback)
                    run_hook(task.on_retry, error, context.id, context.args, context.kwargs, einfo)
                    signals.task_retry.send(sender=task, request=context, reason=retry, einfo=einfo)
                    LogLines(task, vars(trace)).retried(context, retry)
                    run_hook(self.request.on_retry, einfo)
                    return self.settlement.outcome()
                except (WorkerLostError, Reject):  # No retry is left, or it cannot be sent.
                    pass
        return self._fail(error)

    def _fail(self, error: Exception) -> Outcome | None:
        task, einfo = self.task, exception_info(error)
        logger.error("Task handler raised error: %r (in %s[%s])", error, self.request.name, self.request.id)
        with self._as_current() as context:
            call = context.id, context.args, context.kwargs
            self._close(context, states.FAILURE, error, einfo.traceback)
            run_hook(task.on_failure, error, *call, einfo)
            announce_failure(task, context, error, error.__traceback__, einfo)
            run_hook(task.after_return, states.FAILURE, error, *call, None)
        run_hook(self.request.on_failure, einfo)
        return self.settlement.outcome()

    def _close(self, context: Context, state: str, error: Exception, traceback: str | None) -> None:
        self.settlement.close(
            self.task, context, Ending(state, error, traceback, keeps(self.task, context, error=True)), True
        )

    @contextmanager
    def _as_current(self) -> Iterator[Context]:
        context = self.context()
        context._writer = self.settlement
        _task_stack.push(self.task)
        self.task.request_stack.push(context)
        try:
            yield context
        finally:
            self.task.request_stack.pop()
            _task_stack.pop()
