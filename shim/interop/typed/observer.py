"""What an application hangs on its Celery tasks, around a native one: the task signals and `current_task`."""

import time
from contextlib import AbstractContextManager
from typing import Any

from billiard.einfo import ExceptionInfo

from shim.core.errors import JobAborted
from shim.core.interface.queue import TaskContext
from shim.core.interface.runner import Attempt, HandedBack, Interrupted, TimedOut
from shim.interop.as_native import SENT_HEADERS
from shim.interop.call import revocation
from shim.interop.typed.protocols import TaskLibrary


class TaskSignals:
    """The sender is the task's twin. Its request has the call's headers, where add-ons look for theirs."""

    def __init__(self, twin: Any, attempt: TaskContext, library: TaskLibrary) -> None:
        self._twin, self._attempt, self._library, self._signals = twin, attempt, library, library.signals
        self._has_begun = False
        headers = SENT_HEADERS.get() or {}
        if headers.get("id") != attempt.id:  # They are those of a job that runs this one in line.
            headers = attempt.headers
        twin.push_request()
        self._request = twin.request
        twin.pop_request()
        vars(self._request).update(
            {"root_id": attempt.id, **headers},
            headers=dict(headers),
            id=attempt.id,
            task=attempt.name,
            args=attempt.args,
            kwargs=attempt.kwargs,
            retries=attempt.attempt - attempt.uncounted - 1,
            delivery_info={"exchange": "", "routing_key": attempt.queue},
            called_directly=False,
            is_eager=attempt.is_inline,
        )
        self._call = {"task_id": attempt.id, "args": attempt.args, "kwargs": attempt.kwargs}

    def as_current(self) -> AbstractContextManager[None]:
        return self._library.as_current(self._twin, self._request)

    def _send(self, signal: Any, **details: Any) -> None:
        if signal.receivers:
            with self.as_current():
                signal.send(sender=self._twin, **details)

    def begin(self) -> None:
        self._has_begun = True
        self._send(self._signals.task_prerun, task=self._twin, **self._call)

    def succeeded(self, value: Any) -> None:
        self._send(self._signals.task_success, result=value, runtime=time.monotonic() - self._attempt.started)
        self._end("SUCCESS", value)

    def raised(self, error: BaseException, will_retry: bool) -> None:
        signals = self._signals
        if isinstance(error, HandedBack):
            return self._end(None, None)
        if self._has_begun and isinstance(error, Interrupted | TimedOut):
            # The worker stopped the body, and tells of that once it knows what follows.
            return self._end("FAILURE", error)
        if isinstance(error, JobAborted) and error.job_id == self._attempt.id:
            if not self._has_begun and isinstance(self._attempt, Attempt):
                details = revocation(self._attempt.delivery)
                self._send(signals.task_revoked, request=self._request, **details)
            return self._end("REVOKED", error)
        try:
            raise error
        except BaseException:  # Receivers log with `exc_info`, so the error must be the one being handled.
            einfo = ExceptionInfo()
            if will_retry:
                self._send(signals.task_retry, request=self._request, reason=error, einfo=einfo)
            else:
                failure = {"exception": error, "traceback": error.__traceback__, "einfo": einfo}
                self._send(signals.task_failure, **failure, **self._call)
        return self._end("RETRY" if will_retry else "FAILURE", error)

    def _end(self, state: str | None, value: Any) -> None:
        if self._has_begun:
            self._send(self._signals.task_postrun, task=self._twin, retval=value, state=state, **self._call)
