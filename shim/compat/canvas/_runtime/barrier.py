"""A chord's barrier: how it is set up, and what its members leave in it.

A member's position travels as `member_of` with whichever job now stands for the member: through retries,
replacements and the steps of a chain. The sender has one more position, which it fills once it has sent every
member, so a header that is still being read from a generator cannot be complete.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

from kombu import serialization
from kombu.utils.encoding import ensure_bytes

from shim.compat import states
from shim.compat._send import stored_steps
from shim.compat._tasks.context import custom_headers
from shim.compat.backends._base.codec import ResultCodec
from shim.compat.canvas._plan.tree import Node, Par, tasks
from shim.compat.canvas._runtime import reservations
from shim.compat.canvas.signature_dict import plain
from shim.compat.canvas.signatures import Signature
from shim.compat.utils import uuid
from shim.core.interface.queue import HIGHEST, Arrive, Effect, Grow, Open, Put, annex
from shim.interop import bodies, gateway, hidden, messages

if TYPE_CHECKING:
    from shim.compat.app.base import Celery

JOIN_NAME = "celery.chord_unlock"
SENDER = "sender"

Position = Sequence[str]
"""The name of a barrier, and of one place in it."""


class _JoinHeaders(messages.Headers, total=False):
    result_id: str | None
    body_name: str | None
    """A search for the chord reads this where it cannot read the message's body."""
    context: dict[str, Any] | None


class Arrival(NamedTuple):
    """How a member ended. `value` is its result or its exception."""

    state: str
    value: Any = None
    task_id: str | None = None
    root_id: str | None = None
    hidden: Sequence[str] = ()
    """What the exception quotes of the arguments that the member's sender hid."""

    def send(self, app: Celery, position: Position) -> None:
        codec = _codec(app)
        value = codec.encode_result(self.value, self.state)
        quoted = () if self.state == states.SUCCESS else hidden.quoted_by(self.value)
        stored = codec.encode([self.state, value, self.task_id, self.root_id, *quoted])
        gateway.emit(app, Arrive(position[0], position[1], ensure_bytes(stored)))

    @classmethod
    def read(cls, app: Celery, stored: bytes) -> Arrival:
        state, value, task_id, root_id, *quoted = _codec(app).decode(stored)
        if state != states.SUCCESS:
            value = _codec(app).exception_to_python(value)
        return cls(state, value, task_id, root_id, quoted)


def _codec(app: Celery) -> ResultCodec:
    """The result backend's format. Its own `encode` will not do, as some backends pass objects through."""
    return ResultCodec(app.conf.result_serializer, app.backend.accept, None)


class Barrier:
    """Without a `body`, the list of results goes straight to `position`, in an enclosing chord."""

    def __init__(self, app: Celery, body: Signature | None, position: Position | None) -> None:
        self._app, self._body, self._position = app, body, position
        self._name = uuid()  # The group's id will not do, as a frozen chord may be sent twice.
        self._opened = False
        self._reservation = ExitStack()

    def position(self, index: int) -> Position:
        return self._name, str(index)

    def admit(self, sends: list[Effect], members: list[Node], last: bool) -> None:
        """Apply the effects that send `members`, together with their positions."""
        with gateway.batch(self._app) as effects:
            if not self._opened:
                pages, join = self._join(sends, members)
                effects += *pages, Open(self._name, 1), join
                if not last:
                    effects.append(reservations.watch((self._name, SENDER), join.envelope.queue))
                    self._reservation.enter_context(
                        reservations.keep_reserved(self._app, (self._name, SENDER))
                    )
            effects += Grow(self._name, len(members)), *sends
            if last:
                Arrival(states.SUCCESS).send(self._app, (self._name, SENDER))
        self._opened = True
        if last:
            self._reservation.close()

    def give_up(self, error: BaseException) -> None:
        """The rest of the header cannot be sent. If part of it was, the chord fails once that has ended."""
        with self._reservation:
            if self._opened:
                Arrival(states.FAILURE, error, "the header").send(self._app, (self._name, SENDER))

    def _join(self, sends: list[Effect], members: list[Node]) -> tuple[list[Effect], Put]:
        """The parked job, after the effects that give it the stored steps of its chain."""
        queue, serializer, context = self._route(sends, members)
        body = None if self._body is None else plain(self._body)
        later = body["options"].get("chain") if body else None
        steps, pages, _ = stored_steps.shorten(self._app, later or [], serializer, annex(self._name))
        if body and steps:
            body["options"]["chain"] = steps
        content_type, encoding, data = bodies.encode([[body], {}, None], serializer)
        result_id = None if self._body is None else self._body.id
        headers = _JoinHeaders(id=self._name, task=JOIN_NAME, result_id=result_id, context=context)
        headers["body_name"] = body["task"] if body else None
        message = messages.Message(headers, {}, data, content_type, encoding)
        position = (self._position[0], self._position[1]) if self._position else None
        # The join takes no time and the body waits for it, so it goes ahead of any backlog.
        envelope = messages.envelope(message, queue, HIGHEST, member_of=position, waits_on=self._name)
        envelope.kind = reservations.JOIN_KIND
        return pages, Put(envelope)

    def _route(self, sends: list[Effect], members: list[Node]) -> tuple[str, str, dict[str, Any] | None]:
        """The first member's queue, serializer and custom headers. Some worker takes such a job."""
        for effect in sends:
            if isinstance(effect, Put):
                job = effect.envelope
                sent = messages.unpack(job.payload, job.id, job.name, job.queue)
                serializer = serialization.registry.type_to_name[sent.content_type]
                return job.queue, serializer, custom_headers(sent.headers)
        # A custom `apply_async` has put the sends off, as until a transaction commits.
        first = next(tasks(Par(members)), None)
        if first is None:
            return self._app.amqp.default_queue.name, self._app.conf.task_serializer, None
        task = first.source._known_task()
        options = {**(task._get_exec_options() if task else {}), **first.options}
        serializer = options.get("serializer") or self._app.conf.task_serializer
        route = self._app.amqp.router.route(options, first.source.task, first.args, first.kwargs, task)
        return route["queue"].name, serializer, None
