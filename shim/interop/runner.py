"""The runner of Celery calls. Its two subclasses differ only in whose tracer calls the task."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar, assert_never

from kombu.exceptions import ContentDisallowed, DecodeError
from kombu.serialization import prepare_accept_content

from shim.core.interface.queue import NO_RULE, Fate, outcome
from shim.interop import (
    hidden,
    long_chains,
    policy,
    retention,
    revoke,
    saved_state,
    scopes,
    stamps,
    task_options,
)
from shim.interop.as_native import celery_task, run_natively
from shim.interop.policy import Action

if TYPE_CHECKING:
    from shim.core.interface.queue import Delivery, Outcome, Rule
    from shim.core.interface.runner import Attempt
    from shim.interop.call import ClaimedCall
    from shim.interop.protocols import CeleryApp, EventSender

CallT = TypeVar("CallT", bound="ClaimedCall")

_ASK_AGAIN_AFTER = 1.0

logger = logging.getLogger("celery.worker.consumer.consumer")


class CeleryRunner(ABC, Generic[CallT]):
    """A worker sets the attributes, and calls `prepare`, before it starts its pool."""

    consumer: object = None
    """The sender of `task_received` and its like."""
    eventer: EventSender | None = None
    time_limit: float | None = None
    soft_time_limit: float | None = None

    def __init__(self, app: CeleryApp, hostname: str) -> None:
        self.app, self.hostname = app, hostname

    @abstractmethod
    def prepare(self) -> None:
        """Do once, before forking, what each child would otherwise do at its first job."""

    @abstractmethod
    def read(self, delivery: Delivery, *, with_task: bool = True) -> CallT:
        """The delivery as a call. Without its task, it has the app's default options and no user's code."""

    @abstractmethod
    def per_second(self, rate_limit: str | float) -> float: ...

    def check_retention(self) -> None:
        """A bad value stops the worker, where it would otherwise fail each of the task's jobs."""
        for task in list(self.app.tasks.values()):
            retention.of_task(task, self.app.native.retention)

    @cached_property
    def accept(self) -> set[str]:
        return set(prepare_accept_content(self.app.conf.accept_content) or ())

    async def run(self, attempt: Attempt) -> Outcome | None:
        try:
            call = self.read(attempt.delivery)
            ended = await self._run(call, attempt)
            if attempt.has_verdict and ended and ended.verb == "dead_letter":
                await self._limit_what_is_hidden(call, attempt)
        except Exception as error:  # A broken `Request` class is one cause. Whoever waits must still learn.
            logger.exception("%r could not be run", attempt)
            call = self.read(attempt.delivery, with_task=False)
            call.start(attempt)
            ended = await attempt.host.call(call.give_up, error)
        return ended

    async def _limit_what_is_hidden(self, call: ClaimedCall, attempt: Attempt) -> None:
        """A letter keeps the stored steps of a long chain too, and one of those may hide something."""
        if attempt.hidden is None and attempt.delivery.waits_on:
            steps = list(call.embed.get("chain") or ())
            with suppress(long_chains.StepsLost, ContentDisallowed, DecodeError):
                await attempt.host.ask(lambda: long_chains.complete(steps, self.accept))
            attempt.hidden = hidden.hidden_values(self.app, {}, (), {}, steps)
        if attempt.hidden is not None:
            attempt.keep_result = await attempt.host.call(call.result_life)

    async def _run(self, call: ClaimedCall, attempt: Attempt) -> Outcome | None:
        delivery, host = attempt.delivery, attempt.host
        call.start(attempt)
        if saved_state.RESUMES in call.message.properties:
            await attempt.load_saved()
        action = policy.decide(
            delivery,
            call.loss_options,
            is_readable=call.unreadable is None,
            is_native=delivery.name in host.app.tasks,
            now=attempt.now(),
            has_saved=attempt.packed_state is not None,
        )
        match action:
            case Action.RUN:
                step = call.execute
                if (stamped := call.message.headers.get("stamps")) and await self._is_revoked(
                    stamped, attempt
                ):
                    step = call.revoke
                elif attempt.must_line_up:
                    return outcome.line_up(delivery.line_key or _key_of(call))
            case Action.RUN_AS_NATIVE:
                return await _run_as_native(call, attempt)
            case Action.WAIT_FOR_TASK:
                step = call.wait_for_task
            case Action.RESUME:
                step = call.resume
            case Action.REVOKE:
                may_store = delivery.fate is Fate.ABORTED and delivery.detail != "announced"
                if may_store and await host.ask(lambda: revoke.runs_elsewhere(delivery)):
                    return outcome.defer(_ASK_AGAIN_AFTER)
                step = call.revoke
            case Action.EXPIRE:
                delivery.fate, step = Fate.EXPIRED, call.revoke
            case Action.REFUSE:
                step = call.refuse
            case Action.TIME_OUT:
                step = call.time_out
            case Action.FAIL_LOST:
                step = call.fail_lost
            case _:
                assert_never(action)
        attempt.only_finalizes = step != call.execute
        ended: Outcome | None = await host.call(step)
        return ended

    async def _is_revoked(self, stamped: dict[str, object], attempt: Attempt) -> bool:
        marks, scope = stamps.marks(stamped), scopes.control(self.app.conf)
        return await attempt.host.ask(lambda: stamps.is_any_revoked(marks, attempt.delivery.due, scope))

    def rules(self) -> dict[str, Rule]:
        """The app's tasks, each with the limits of its `shim_options` and its `rate_limit`."""
        rules = {}
        for name in list(self.app.tasks):
            if (task := celery_task(self.app, name)) is None:
                continue
            options = task_options.of(task)
            rules[name] = options.rule() if options else NO_RULE
            if task.rate_limit and not self.app.conf.worker_disable_rate_limits:
                rate = policy.worker_rate(self.per_second(task.rate_limit))
                rules[name] = rules[name]._replace(worker_rate=rate)
        return rules


def _key_of(call: ClaimedCall) -> str:
    options = task_options.of(call.task)
    return options.key(call.args, call.kwargs) if options else ""


async def _run_as_native(call: ClaimedCall, attempt: Attempt) -> Outcome | None:
    """The call's result and workflow stay Celery's, because those are what its sender waits on."""
    has_events = call.runner.eventer is not None
    if has_events and attempt.delivery.fate.may_run and not attempt.must_line_up:
        await attempt.host.call(call.announce_native_start)
    ended = await run_natively(attempt, call.args, call.kwargs, call.message.headers)
    if has_events and ended is not None:
        await attempt.host.call(call.announce_native_end, ended)
    if ended is not None and ended.state not in ("retrying", ""):
        ended = await attempt.host.call(call.end_as_native, ended)
    return ended
