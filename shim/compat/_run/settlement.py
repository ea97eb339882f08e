"""Turns how a call ended into the outcome that settles its job.

Usually the settle script also writes the result and enqueues what follows. When the backend is elsewhere, or
a hook is about to read the result, the ending is saved first, which fences a stale worker, then stored,
and only the settle releases what follows.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Coroutine, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

import msgpack
from kombu.exceptions import EncodeError

from shim.compat import states
from shim.compat._run.ending import Ending, EndingWriter
from shim.compat.backends._base.codec import ResultCodec
from shim.compat.backends.base import Backend, DisabledBackend
from shim.core.interface.queue import (
    Effect,
    Fate,
    Outcome,
    Put,
    StopSharing,
    Write,
    effects,
    outcome,
    patiently,
    suggests_verdict,
)
from shim.interop import gateway
from shim.interop.as_celery import tell_waiters
from shim.interop.call import dead_letter_reason
from shim.interop.progress import percent_of

if TYPE_CHECKING:
    from shim.compat._tasks.context import Context
    from shim.compat.app.base import Celery
    from shim.compat.app.task import Task
    from shim.core.interface.runner import Attempt
    from shim.interop.soft_limit import SoftLimit


_HISTORY = {states.FAILURE: "failed", states.REVOKED: "aborted", states.RETRY: "retrying"}

logger = logging.getLogger("celery.worker.request")


class _Rest(NamedTuple):
    """What a saved ending leaves for whoever has to finish it."""

    result: tuple[str | bytes | None, str | None] | None
    store: bool
    continue_workflow: bool


class Settlement(EndingWriter):
    soft_limit: SoftLimit
    """The call sets it before its body runs."""
    _state = states.SUCCESS
    _dead_because = ""
    _write: Write | None = None
    _hard_limit: ExitStack | None = None
    _fenced = _unstored = False

    def __init__(self, attempt: Attempt, app: Celery) -> None:
        self._attempt, self._app = attempt, app
        self._follow_ups: list[Effect] = []

    def limit(self, seconds: float) -> None:
        """Start the hard limit. It also covers the hooks before the body, and lasts until `end_body`."""
        self._hard_limit = ExitStack()
        self._hard_limit.enter_context(self._attempt.host.hard_limit(seconds))

    def end_body(self) -> None:
        if self._hard_limit:
            self._hard_limit.close()

    def running(self) -> AbstractContextManager[None]:
        self._attempt.has_verdict = True
        return self.soft_limit.enforced(self._attempt.host)

    def finish(self, coroutine: Coroutine[object, None, object]) -> object:
        from shim.interop.coroutines import finish

        return finish(coroutine, self._attempt.host.wait, self.soft_limit.raised)

    @contextmanager
    def following(self, state: str) -> Iterator[None]:
        """The sends are saved at once, so that they go out even if the process does not live to settle."""
        earlier = len(self._follow_ups)
        try:
            with gateway.collecting(self._follow_ups, self._app):
                yield
        finally:
            if len(self._follow_ups) > earlier:
                self._state = state
                with self._attempt.host.limits_paused():
                    self._save([], _Rest(None, False, False), [])

    def report(self, state: str | None, meta: object) -> None:
        latest = self._attempt.latest
        percent = percent_of(meta)
        if percent is None:
            percent = latest[0] if latest else 0.0
        self._attempt.report(percent, state, dict(meta) if isinstance(meta, dict) else meta)

    def close(self, task: Task, request: Context, ending: Ending, watched: bool) -> None:
        self.end_body()
        backend, continues = task.backend, ending.concerns_workflow(request)
        keep = ending.keep and not isinstance(backend, DisabledBackend)
        # Error callbacks that run here read the stored failure. Other sends are among the result's children.
        stores_first = continues and bool(request.errbacks) and ending.state in states.PROPAGATE_STATES
        # An outage must not turn a success into a failure, so these wait it out.
        sends = patiently(_sends, task, request, ending) if continues and not stores_first else []
        stored = request.id, ending.value, ending.state, ending.traceback, request
        write = patiently(backend.result_effect, *stored) if keep else None
        self._state, self._write = ending.state, write
        self._attempt.trace = ending.traceback or ""
        if ending.state == states.FAILURE and not isinstance(ending.value, tuple(task.throws)):
            self._dead_because = dead_letter_reason(ending.value)

        # A retry or a replacement is among the follow-ups, and the waiters are then its to tell.
        if request.stamps and (ending.state in states.READY_STATES or not self._follow_ups):
            self._follow_ups += tell_waiters(
                request.stamps, request.id, ending.state, ending.value, ending.traceback
            )

        outside = keep and write is None
        if outside or stores_first or (watched and (write or sends or self._follow_ups)):
            result = _packed_result(backend, ending) if outside or stores_first else None
            self._save(sends, _Rest(result, outside, stores_first), [write] if write else [])
            self._write = None
            if outside and not self._fenced:
                self._store(backend, request, ending)
        if stores_first and not self._fenced:
            sends = patiently(_sends, task, request, ending)
            self._save(sends, _Rest(result, self._unstored, False), [])
        self._follow_ups += sends

    def _save(self, sends: list[Effect], rest: _Rest, now: list[Effect]) -> None:
        fields = [self._state, self._dead_because, effects.pack([*self._follow_ups, *sends]), rest]
        if self._state != states.RETRY:  # Unique calls join this delivery until its retry takes over.
            now = [*now, StopSharing(self._attempt.delivery.key)]
        self._fenced = not self._attempt.save_ending(
            msgpack.packb(fields, unicode_errors="surrogatepass"), now
        )

    def _store(self, backend: Backend, request: Context, ending: Ending) -> None:
        try:
            ending.store(backend, request)
        except EncodeError:
            raise
        except Exception:
            logger.exception(
                "The result of %s[%s] could not be stored, and is kept", request.task, request.id
            )
            self._unstored = True

    def outcome(self) -> Outcome | None:
        if self._fenced:
            return None
        if self._unstored:
            return outcome.interrupted(Fate.RECORDED)
        applied = [self._write, *self._follow_ups] if self._write else self._follow_ups
        if self._dead_because:
            return outcome.dead(self._dead_because, applied)
        if self._state == states.RETRY:
            return outcome.finished(applied, "retrying", _soonest_delay(applied))
        return outcome.finished(applied, _HISTORY.get(self._state, "succeeded"))

    def requeue(self, reason: str) -> Outcome:
        return outcome.retry(0, reason, self._follow_ups)

    def resume(self, task: Task, request: Context) -> Outcome | None:
        """Finish what `close` saved. None if the saved ending lacks the result, and the backend does too."""
        saved = self._attempt.saved_ending()
        if saved is None:
            return None
        state, dead_because, follow_ups, fields = msgpack.unpackb(saved, unicode_errors="surrogatepass")
        backend, rest = task.backend, _Rest(*fields)
        if rest.result:
            encoded, traceback = rest.result
            if encoded is None and backend.get_state(request.id) != state:
                return None
            codec = _codec_of(backend)
            value = codec.decode(encoded)
            ending = Ending(
                state, value if state == states.SUCCESS else codec.exception_to_python(value), traceback
            )
            if rest.store and encoded is not None:
                self._store(backend, request, ending)
        if self._unstored:
            if later := self._attempt.wait_for_its_task():
                return later
            self._unstored, dead_because = False, "The result backend would not store its result"
        self._state, self._dead_because, self._follow_ups = state, dead_because, [*effects.unpack(follow_ups)]
        self._attempt.has_verdict = suggests_verdict(dead_because)
        if rest.continue_workflow:
            self._follow_ups += patiently(_sends, task, request, ending)
        return self.outcome()


def _sends(task: Task, request: Context, ending: Ending) -> list[Effect]:
    with gateway.collecting(app=task.app) as sends:
        ending.continue_workflow(task, request)
    return sends


def _codec_of(backend: Backend) -> ResultCodec:
    """A backend on Django's cache passes objects through, and a saved ending must be bytes."""
    if isinstance(backend.encode({}), str | bytes):
        return backend
    return ResultCodec(backend.app.conf.result_serializer, backend.accept, None)


def _packed_result(backend: Backend, ending: Ending) -> tuple[str | bytes | None, str | None]:
    codec = _codec_of(backend)
    try:
        return codec.encode(codec.encode_result(ending.value, ending.state)), ending.traceback
    except EncodeError:  # A database backend may still take it, with an encoding of its own.
        return None, ending.traceback


def _soonest_delay(applied: list[Effect]) -> float:
    jobs = (effect.envelope for effect in applied if isinstance(effect, Put))
    return min((job.delay or max((job.at or 0) - time.time(), 0) for job in jobs), default=0)
