"""The job that a chord parks on its barrier. Once every member has arrived, it sends the body or fails it.

It has a runner of its own rather than being a task, so that no annotation, base class or recovery
setting of the application applies to it. All that it sends goes with its settle, so it can safely run again.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from kombu.serialization import prepare_accept_content

from shim.compat import states
from shim.compat._send.callbacks import logger
from shim.compat.canvas._runtime import celery_chords, reservations
from shim.compat.canvas._runtime.barrier import SENDER, Arrival
from shim.compat.canvas._runtime.failure import fail_body
from shim.compat.canvas._runtime.unlock import UnlockTask
from shim.compat.canvas.signatures import Signature, maybe_signature
from shim.compat.exceptions import ChordError
from shim.core.errors import BrokerError
from shim.core.interface.queue import Delivery, Outcome, masking, outcome, queries
from shim.core.interface.runner import Attempt
from shim.interop import gateway, hidden, messages

if TYPE_CHECKING:
    from shim.compat.app.base import Celery

MAX_ATTEMPTS = 12  # With the doubling delay, this outlasts an hour without the result backend.


class JoinRunner:
    def __init__(self, app: Celery) -> None:
        self.app = app
        self._unlock_task = UnlockTask(app)

    async def run(self, attempt: Attempt) -> Outcome:
        delivery, arrived = attempt.delivery, {}
        if delivery.name == reservations.WATCH_NAME:
            return await self._watch(attempt)
        if delivery.fate.may_run:
            arrived = await attempt.host.ask(lambda: queries.barrier_values(delivery.id))
        try:
            ended: Outcome = await attempt.host.call(self._conclude_in_context, attempt, arrived)
        except Exception as error:
            if delivery.attempt > MAX_ATTEMPTS:
                raise
            logger.warning("A chord could not be concluded, and will be tried again: %r", error)
            return outcome.retry(2.0 ** (delivery.attempt - 1), repr(error))
        return ended

    async def _watch(self, attempt: Attempt) -> Outcome:
        delivery = attempt.delivery
        seen = (
            await reservations.check(attempt) if delivery.fate.may_run else f"Its watch was {delivery.fate}"
        )
        if isinstance(seen, Outcome):
            return seen
        assert delivery.member_of
        with gateway.collecting() as effects:
            Arrival(states.FAILURE, ChordError(seen), "in the header").send(self.app, delivery.member_of)
        return outcome.finished(effects)

    def _conclude_in_context(self, attempt: Attempt, arrived: dict[str, bytes]) -> Outcome:
        delivery = attempt.delivery
        message = messages.unpack(delivery.payload, delivery.id, delivery.name, delivery.queue)
        conclude = partial(self._conclude, message, attempt, arrived)
        context = message.custom_header("context")
        return self._unlock_task.run(delivery.id, context, conclude) if context else conclude()

    def _conclude(self, message: messages.Message, attempt: Attempt, arrived: dict[str, bytes]) -> Outcome:
        delivery, result_id = attempt.delivery, message.custom_header("result_id")
        # This one is failed in its place, should the real body be unreadable.
        body = result_id and Signature(task_id=result_id, app=self.app)
        try:
            (stored,), _, _ = message.decode(prepare_accept_content(self.app.conf.accept_content))
            body = maybe_signature(stored, self.app)
            attempt.find_hidden = partial(hidden.hidden_values, self.app, {}, (), {}, stored)
            with gateway.collecting() as effects:
                self._pass_on(self._arrivals(attempt, arrived), body, delivery)
            return outcome.finished(effects)
        except BrokerError:
            raise
        except ChordError as error:
            return self._fail(error, body, delivery)
        except Exception as error:
            return self._fail(_caused(attempt.mask(f"Callback error: {error!r}"), error), body, delivery)

    def _arrivals(self, attempt: Attempt, arrived: dict[str, bytes]) -> list[Arrival]:
        """In the header's order. Raises `ChordError` for the first member that did not succeed."""
        if SENDER not in arrived:
            raise ChordError(f"The job that joins the chord was {attempt.delivery.fate or 'run too late'}")
        arrivals = []
        for position in sorted(arrived, key=_order):
            if not arrived[position]:
                raise ChordError(
                    f"Member {position.split()[0]} of the header was purged, or could not be read"
                )
            arrival = Arrival.read(self.app, arrived[position])
            if arrival.state != states.SUCCESS:
                attempt.hidden = masking.unshown(arrival.hidden, "").union(attempt.hidden or ()) or None
                reason = attempt.mask(f"Dependency {arrival.task_id} raised {arrival.value!r}")
                raise _caused(reason, arrival.value)
            arrivals.append(arrival)
        return arrivals[:-1]  # The last arrival is the sender's.

    def _pass_on(self, arrivals: list[Arrival], body: Signature | None, delivery: Delivery) -> None:
        values, last = [arrival.value for arrival in arrivals], arrivals[-1]
        if body is not None:
            body.apply_async(
                (values,), member_of=delivery.member_of, parent_id=last.task_id, root_id=last.root_id
            )
        elif delivery.member_of:
            last._replace(value=values).send(self.app, delivery.member_of)

    def _fail(self, error: ChordError, body: Signature | None, delivery: Delivery) -> Outcome:
        with gateway.collecting() as effects:
            if body is not None:
                logger.error("Chord %r raised: %r", body.id, error)
                skipped = fail_body(self.app, body, error)
                for member in () if delivery.member_of else skipped:
                    celery_chords.member_ended(self.app, member, states.FAILURE, error)
            if delivery.member_of:
                # Only the cause goes on, or deep nesting would quote each level's message in the next.
                cause = error.__cause__ or error
                source = delivery.id if body is None else body.id
                Arrival(states.FAILURE, cause, source).send(self.app, delivery.member_of)
        return outcome.finished(effects, "failed")


def _order(position: str) -> tuple[float, str]:
    index, _, added = position.partition(" ")
    return float("inf") if position == SENDER else int(index), added


def _caused(message: str, cause: BaseException) -> ChordError:
    error = ChordError(message)
    error.__cause__ = cause
    return error
