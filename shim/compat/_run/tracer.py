"""One call of a task, with its hooks and signals in Celery's order."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from time import monotonic
from types import CoroutineType, TracebackType
from typing import TYPE_CHECKING, Any, NamedTuple

from billiard.einfo import ExceptionInfo

from shim.compat import signals, states
from shim.compat._run.ending import Ending, EndingWriter, may_read_result
from shim.compat._run.log_lines import LogLines, logger
from shim.compat._state import _task_stack
from shim.compat._tasks.context import Context
from shim.compat._tasks.hooks import TaskHooks
from shim.compat.exceptions import Ignore, Reject, Retry
from shim.interop.call import EXITS

if TYPE_CHECKING:
    from shim.compat.app.task import Task
    from shim.compat.loaders.base import BaseLoader

_AT_ONCE = EndingWriter()


class TraceInfo(NamedTuple):
    """How a call ended, when it did not succeed. `retval` is the exception."""

    state: str
    retval: Any = None


class trace_ok_t(NamedTuple):
    """With an `info`, `retval` is an `ExceptionInfo`."""

    retval: Any
    info: TraceInfo | None
    runtime: float | None
    retstr: str | None = None


def task_has_custom(task: Task, attr: str) -> bool:
    return task._overrides(attr)


def _own_hook(task: Task, name: str) -> Callable[..., object] | None:
    hook = getattr(task, name)
    return None if getattr(hook, "__func__", None) is getattr(TaskHooks, name) else hook


class Tracer:
    _receivers: object = None
    _watched = True

    def __init__(
        self, task: Task, loader: BaseLoader, hostname: str, log: LogLines, eager: bool, propagate: bool
    ) -> None:
        self.task, self.loader, self.hostname, self.log = task, loader, hostname, log
        self.eager, self.propagate = eager, propagate
        # New Relic hands over a wrapper around the task, whose `run` goes by way of `__call__`.
        self.overrides_call = task_has_custom(task, "__call__") or type(task) is not task.__class__
        self.before_start = _own_hook(task, "before_start")
        self.on_success = _own_hook(task, "on_success")
        self.after_return = _own_hook(task, "after_return")

    def __call__(
        self,
        uuid: str,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        request: Mapping[str, object] | None = None,
    ) -> trace_ok_t:
        context = Context(request or (), id=uuid, args=args, kwargs=kwargs, called_directly=False)
        context._fresh, context._blocking = self.overrides_call, True
        context._writer = context._writer or _AT_ONCE
        _task_stack.push(self.task)
        self.task.request_stack.push(context)
        try:
            return self._trace(context)
        except Exception as error:
            return self._hook_failed(context, error)
        finally:
            self.task.request_stack.pop()
            _task_stack.pop()
            if not self.eager:
                self._clean_up()

    def _clean_up(self) -> None:
        try:
            self.task.backend.process_cleanup()
            self.loader.on_process_cleanup()
        except Exception as error:
            logger.exception(
                "The backend or the loader could not clean up after %s: %r", self.task.name, error
            )

    def _trace(self, request: Context) -> trace_ok_t:
        state = value = None
        started = monotonic()
        try:
            self._begin(request)
            traced = self._run(request, started)
            state, value = traced.info or (states.SUCCESS, traced.retval)
            if self.after_return and state in states.READY_STATES:
                self._notify(
                    request, "after_return", state, value, request.id, request.args, request.kwargs, None
                )
            return traced
        finally:
            if signals.task_postrun.receivers:
                signals.task_postrun.send(**self._signal_arguments(request), retval=value, state=state)

    def _signal_arguments(self, request: Context) -> dict[str, object]:
        task = self.task
        return {
            "sender": task,
            "task_id": request.id,
            "task": task,
            "args": request.args,
            "kwargs": request.kwargs,
        }

    def _begin(self, request: Context) -> None:
        if signals.task_prerun.receivers:
            signals.task_prerun.send(**self._signal_arguments(request))
        self.loader.on_task_init(request.id, self.task)
        if self.task.track_started and not self.eager and keeps(self.task, request):
            where = {"pid": os.getpid(), "hostname": self.hostname}
            self.task.backend.store_result(request.id, where, states.STARTED, request=request)

    def _run(self, request: Context, started: float) -> trace_ok_t:
        try:
            retval = self._body(request)
        except Ignore as ignore:
            return self._dropped(request, states.IGNORED, ignore)
        except Reject as reject:
            return self._dropped(request, states.REJECTED, reject)
        except Exception as error:
            if self.propagate:
                raise
            return self._retried(request, error) if isinstance(error, Retry) else self._failed(request, error)
        except BaseException as error:  # asyncio's CancelledError and gevent's Timeout arrive here.
            if self.eager or isinstance(error, EXITS):
                raise
            return self._failed(request, error)
        return self._succeeded(request, retval, started)

    def _body(self, request: Context) -> object:
        writer = request._writer or _AT_ONCE
        with writer.running():
            try:
                if self.before_start:
                    self.before_start(request.id, request.args, request.kwargs)
                body = self.task if self.overrides_call else self.task.run
                retval = body(*request.args, **request.kwargs)
                # A coroutine here is from an `async def` behind a plain decorator.
                return writer.finish(retval) if type(retval) is CoroutineType else retval
            finally:
                writer.end_body()

    def _close(self, request: Context, ending: Ending, watched: bool = True) -> None:
        (request._writer or _AT_ONCE).close(self.task, request, ending, watched)
        request._closed = True

    def _notify(self, request: Context, hook: str, *args: object) -> None:
        """The call has ended, so an error in the hook changes nothing."""
        try:
            getattr(self, hook)(*args)
        except Exception as error:
            if self.eager:
                raise
            logger.exception("Task %s[%s] %s handler raised: %r", self.task.name, request.id, hook, error)

    def _is_watched(self) -> bool:
        """Whether code that may read the result runs after a success, so that it must be stored first."""
        receivers = signals.task_success.receivers, signals.task_postrun.receivers
        if receivers != self._receivers:
            after_success = signals.task_success, signals.task_postrun
            heard = any(
                may_read_result(each)
                for signal in after_success
                for each in signal._live_receivers(self.task)
            )
            self._watched = bool(heard or self.on_success or self.after_return)
            self._receivers = receivers
        return self._watched

    def _succeeded(self, request: Context, retval: object, started: float) -> trace_ok_t:
        task = self.task
        try:
            self._close(
                request, Ending(states.SUCCESS, retval, keep=keeps(self.task, request)), self._is_watched()
            )
        except Exception as error:  # The result cannot be encoded, or the next step cannot take it.
            if self.propagate:
                raise
            return self._failed(request, error)
        runtime = monotonic() - started
        if self.on_success:
            self._notify(request, "on_success", retval, request.id, request.args, request.kwargs)
        if signals.task_success.receivers:
            signals.task_success.send(sender=task, result=retval, runtime=runtime)
        self.log.succeeded(request, retval, runtime)
        return trace_ok_t(retval, None, runtime)

    def _retried(self, request: Context, retry: Retry) -> trace_ok_t:
        task, einfo = self.task, ExceptionInfo()
        self._close(
            request, Ending(states.RETRY, retry.exc, einfo.traceback, keeps(self.task, request, error=True))
        )
        task.on_retry(retry.exc, request.id, request.args, request.kwargs, einfo)
        signals.task_retry.send(sender=task, request=request, reason=retry, einfo=einfo)
        self.log.retried(request, retry)
        return trace_ok_t(einfo, TraceInfo(states.RETRY, retry), None)

    def _failed(self, request: Context, error: BaseException) -> trace_ok_t:
        """Call it while `error` is being handled."""
        task, einfo = self.task, ExceptionInfo()
        self._close(
            request, Ending(states.FAILURE, error, einfo.traceback, keeps(self.task, request, error=True))
        )
        task.on_failure(error, request.id, request.args, request.kwargs, einfo)
        announce_failure(task, request, error, error.__traceback__, einfo)
        self.log.failed(request, error, einfo.traceback)
        return trace_ok_t(einfo, TraceInfo(states.FAILURE, error), None)

    def _dropped(self, request: Context, state: str, reason: Exception) -> trace_ok_t:
        einfo = ExceptionInfo()
        if state == states.IGNORED:  # What becomes of a rejected job is for the worker to decide.
            self._close(request, Ending(state, reason, keep=False), watched=False)
        self.log.failed(request, reason, einfo.traceback)
        return trace_ok_t(einfo, TraceInfo(state, reason), None)

    def _hook_failed(self, request: Context, error: Exception) -> trace_ok_t:
        """Something outside the body raised. Call it while `error` is being handled."""
        einfo = ExceptionInfo()
        signals.task_internal_error.send(
            sender=self.task,
            task_id=request.id,
            args=request.args,
            kwargs=request.kwargs,
            request=vars(request),
            exception=error,
            traceback=einfo.traceback,
            einfo=einfo,
        )
        if self.eager:
            raise error
        self.log.failed(request, error, einfo.traceback, internal=True)
        keep = keeps(self.task, request, error=True)
        self._close(
            request, Ending(states.FAILURE, error, einfo.traceback, keep, continues=not request._closed)
        )
        announce_failure(self.task, request, error, error.__traceback__, einfo)
        return trace_ok_t(einfo, TraceInfo(states.FAILURE, error), None)


def keeps(task: Task, request: Context, error: bool = False) -> bool:
    """Whether the backend stores this call's result."""
    ignored = task.ignore_result if request.ignore_result is None else request.ignore_result
    if request.is_eager:
        return bool(task.store_eager_result) and not (ignored or task.ignore_result)
    return not ignored or (error and bool(task.store_errors_even_if_ignored))


def announce_failure(
    task: Task,
    request: Context,
    error: BaseException,
    traceback: TracebackType | str | None,
    einfo: ExceptionInfo,
) -> None:
    signals.task_failure.send(
        sender=task,
        task_id=request.id,
        exception=error,
        args=request.args,
        kwargs=request.kwargs,
        traceback=traceback,
        einfo=einfo,
    )
