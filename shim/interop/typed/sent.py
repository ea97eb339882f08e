"""One Celery call that was sent, and what the result backend says of it."""

import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from shim.core.errors import ConfigError, JobFailed
from shim.core.interface.queue import results
from shim.interop import held
from shim.interop.as_celery import native_failure
from shim.interop.typed.protocols import ResultStore, SendableTask, SendingApp, is_on_celery

Shape: TypeAlias = "Sent | list[Shape]"
"""The calls whose results make up a job's. A list is a gather."""

_ENDED = frozenset({"SUCCESS", "FAILURE", "REVOKED"})
_replies = threading.Lock()


class Sent:
    is_deferred = False
    """An overridden `apply_async` gave no result, as when it waits for a transaction to commit."""
    due = 0.0
    """The Unix time before which it does not start."""

    def __init__(
        self,
        id: str,
        source: SendableTask | SendingApp,
        is_kept: bool = True,
        convert: Callable[[Any], Any] | None = None,
        is_chosen: bool = False,
    ) -> None:
        """Call it on the sending thread. `is_chosen` says that the caller gave the id."""
        self.id, self.name = id, getattr(source, "name", id)
        self._source, self._convert, self._is_chosen = source, convert, is_chosen
        backend = source.backend
        scheme = backend.as_uri().partition(":")[0]
        self._has_backend = scheme != "disabled"
        self.is_kept = is_kept and self._has_backend
        self.stored: Mapping[str, Any] = {"status": "PENDING"}
        self.has_ended = False
        # Celery's rpc:// sends a result to a queue of the sending thread, which only its backend reads.
        app: Any = getattr(source, "app", source)
        self._reply_reader = backend if scheme == "rpc" and is_on_celery(app) else None
        getattr(self._reply_reader, "oid", None)

    @property
    def backend(self) -> ResultStore:
        """Most backends are not safe to share, so each thread reads through its own."""
        return self._reply_reader or self._source.backend

    @property
    def state(self) -> str:
        return str(self.stored["status"])

    def forget_earlier_result(self) -> None:
        if self._is_chosen and self.is_kept and not self._reply_reader:
            if holder := held.current.get():
                holder.notes.append((held.FORGET, self.name, self.id))
            else:
                self.backend.forget(self.id)

    def follow(self, result: Any) -> None:
        """An overridden `apply_async` may answer with another call's result, or with one that has ended."""
        self.is_deferred = getattr(result, "id", None) is None
        self.id = self.id if self.is_deferred else result.id
        if hasattr(result, "maybe_throw") and result.backend is None:  # Only an `EagerResult` has none.
            self.end(result.state, result.result, result.traceback)
        elif getattr(result, "ignored", False):
            self.is_kept = False

    def end(self, state: str, value: object, traceback: str | None = None) -> None:
        self.stored = {"status": state, "result": value, "traceback": traceback}
        self.has_ended = True

    def end_as_revoked(self) -> None:
        """Celery's worker stores the state only when it reaches the call, which may be much later."""
        if self.is_kept and not self._reply_reader:
            self.backend.mark_as_revoked(self.id, "revoked")
        self.end("REVOKED", "revoked")

    def read(self) -> bool:
        """Whether the call has ended."""
        if self.is_kept and not self.has_ended:
            if self._reply_reader:
                with _replies:  # A reply can be read only once.
                    self._read()
            else:
                self._read()
        return self.has_ended

    def _read(self) -> None:
        stored = self.backend.get_task_meta(self.id)
        if not self.has_ended:
            self.stored, self.has_ended = stored, stored["status"] in _ENDED

    def require_result(self) -> None:
        if self.is_kept or self.has_ended:
            return
        fix = "Remove its ignore_result." if self._has_backend else "Set result_backend."
        raise ConfigError(f"result() cannot wait for {self.name}, whose result is not stored. {fix}")

    def value(self) -> Any:
        return self._convert(self.stored["result"]) if self._convert else self.stored["result"]

    def error(self, job_id: str) -> JobFailed | None:
        if not self.has_ended or self.state == "SUCCESS":
            return None
        cause = self.stored["result"]
        error = results.error_of(job_id, native_failure(self.state, cause, self.stored.get("traceback")))
        error.__cause__ = cause if isinstance(cause, BaseException) else None
        return error


def leaves(shape: Shape) -> Iterator[Sent]:
    if isinstance(shape, Sent):
        yield shape
    else:
        for member in shape:
            yield from leaves(member)


def value_of(shape: Shape) -> Any:
    return shape.value() if isinstance(shape, Sent) else [value_of(member) for member in shape]
