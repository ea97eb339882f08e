"""The runner of native jobs: their recovery policy, retries and place in a workflow."""

import logging
import random
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from shim.core.api.options import KEEP_RESULT, Options
from shim.core.api.task import Task
from shim.core.errors import PayloadError, Retry
from shim.core.logs import is_json
from shim.core.model import masking, outcome
from shim.core.model.delivery import Delivery, Fate
from shim.core.model.effects import Effect, Result
from shim.core.model.outcome import Outcome
from shim.core.ops import claims
from shim.core.payload import abridged, codec, described, results
from shim.core.worker.attempt import Attempt
from shim.core.worker.native import body, rollback
from shim.core.worker.native.body import BodyEnding
from shim.core.worker.native.waiters import Waiters

LONGEST_BACKOFF = 600.0


log = logging.getLogger("shim.worker.job")


async def run(attempt: Attempt) -> Outcome | None:
    app = attempt.host.app
    task = app.tasks.get(attempt.name)
    if task is None and app.guest and app.guest.has_task(attempt.name):
        task = app.ref(attempt.name)
    if task is None and (deferred := attempt.wait_for_its_task()):
        if attempt.delivery.deferred_since is None:
            log.warning("%r is not a task of this worker, and waits for one that has it", attempt)
        return deferred
    return await _Run(attempt, task).to_its_end()


def abandoned(delivery: Delivery, reason: str) -> list[Effect]:
    if delivery.kind not in ("native", rollback.KIND):
        return []
    type, _, message = reason.partition(": ")
    return [Result(delivery.id, results.failure(type, message), KEEP_RESULT)]


def backoff_after(attempt: int, first: float) -> float:
    """Doubling, with a little jitter so that jobs that failed together do not retry together."""
    longest = max(first, LONGEST_BACKOFF)
    return min(first * 2.0 ** min(attempt - 1, 64) * random.uniform(1, 1.1), longest)


def _is_call(args: object, kwargs: object, extras: object) -> bool:
    """Class patterns would take five times as long."""
    return (
        isinstance(args, list) and isinstance(kwargs, dict) and (extras is None or isinstance(extras, dict))
    )


def _hides_already(attempt: Attempt) -> bool:
    return attempt.find_hidden is not None and attempt.find_hidden() is not None


class _Run:
    __slots__ = ("args", "attempt", "delivery", "gathered", "kwargs", "settings", "task", "trail")

    def __init__(self, attempt: Attempt, task: Task[..., Any] | None) -> None:
        self.attempt = attempt
        self.delivery = attempt.delivery
        self.task = task
        self.settings = task.settings if task else Options(attempt.queue)
        self.trail: list[rollback.Finished] = []
        """The earlier steps to roll back if the workflow fails."""
        self.gathered: int | None = None
        match codec.unpack(self.delivery.payload):
            case [[args, kwargs], extras] if _is_call(args, kwargs, extras):
                self.args, self.kwargs = attempt.args, attempt.kwargs = args, kwargs
            case _:
                raise PayloadError("The payload is not a native call.")
        if extras:
            attempt.headers = extras.pop("headers", {})
            self.gathered = extras.pop("gather", None)
            extras.pop("earlier", None)
            self.settings = replace(self.settings, **extras) if extras else self.settings
        if task:
            attempt.retention = task.retention
        attempt.keep_result = self.settings.keep_result
        shown = attempt.headers.pop(described.HEADER, None)
        # A Celery call that runs as this task may hide more than the task's types do.
        if (shown or (task and task.signature.takes_secrets)) and not _hides_already(attempt):
            skipped = int(bool(self.delivery.waits_on))
            self.hide(shown or (task.signature.shown(args, kwargs, skipped) if task else ()))
        elif len(self.delivery.payload) > abridged.ROOM and attempt.summary is None:
            attempt.summary = abridged.call(args, kwargs), "{}"

    def hide(self, shown: Sequence[str]) -> None:
        """The history would otherwise keep the start of the payload, long after the job."""
        self.attempt.summary = tuple(masking.mask(each)[: abridged.ROOM] for each in shown)
        self.attempt.find_hidden = partial(masking.unshown, [self.args, self.kwargs], " ".join(shown))

    async def to_its_end(self) -> Outcome | None:
        attempt, task, fate = self.attempt, self.task, self.delivery.fate
        if self.delivery.waits_on and (failed := await self.take_inputs(self.delivery.waits_on)):
            result = results.abortion() if fate is Fate.ABORTED else failed
            return outcome.finished(self.conclude(result), "aborted" if fate is Fate.ABORTED else "failed")
        if task is None:
            message = f"No worker has a task named {attempt.name!r}."
            return await self.fail(body.ended_by(attempt, "NotRegistered", message))
        try:
            self.read_options()
        except Exception as error:
            return await self.fail(body.raised(error, retryable=False))
        if not fate.may_run:
            ending, attempt.has_verdict = body.ending_from_fate(attempt, task), fate is Fate.TIMEOUT
        elif task.function is None:
            return await self.hand_over()
        elif attempt.must_line_up:
            try:
                return outcome.line_up(self.delivery.line_key or task.key_of(self.args, self.kwargs))
            except Exception as error:
                ending = body.raised(error, retryable=False)
        else:
            ending = await body.run(attempt, task, self.args, self.kwargs)
        # A framework's body may have saved its success before it was cut short.
        may_be_saved = (
            ending.error and (fate is Fate.RECORDED or attempt.aborted) and self.delivery.kind == "native"
        )
        if may_be_saved and (saved := await attempt.host.ask(lambda: claims.saved_ending(self.delivery.key))):
            ending = BodyEnding(saved)
        if ending.error is None:
            return await self.succeed(task, ending.result)
        attempt.will_retry = ending.retryable and attempt.attempt <= attempt.retries
        attempt.error_from_body = ending.from_body
        await body.tell_guest(attempt, ending)
        return await (self.retry(task, ending) if attempt.will_retry else self.fail(ending))

    def read_options(self) -> None:
        self.attempt.timeout = self.settings.read("timeout")
        self.attempt.deadline = self.settings.read("deadline")
        self.attempt.uncounted = self.attempt.attempt - self.delivery.attempt
        self.attempt.retries = self.settings.read("retries") + self.attempt.uncounted

    async def take_inputs(self, barrier: str) -> bytes | None:
        """Put the earlier steps' results before the arguments. Returns the first failure among them."""
        slots = await self.attempt.inputs(barrier)
        values, failed = [], None
        for slot in range(1 if self.gathered is None else self.gathered):
            if arrival := slots.get(str(slot)):
                result, trail = codec.unpack(arrival)
                self.trail += map(rollback.Finished._make, trail)
            else:
                result = results.failure("StepLost", "An earlier step was purged, or could not be read.")
            if result[:1] == results.SUCCEEDED:
                values.append(codec.unpack(result[1:]))
            else:
                failed = failed or result
        if not failed:
            self.args.insert(0, values[0] if self.gathered is None else values)
        return failed

    async def succeed(self, task: Task[..., Any], result: bytes) -> Outcome:
        attempt = self.attempt
        if task.hooks:
            await body.run_hooks(attempt, task, "completion", result)
            if "rollback" in task.hooks and self.delivery.member_of:
                self.trail.append(rollback.finished(attempt, self.args, self.kwargs, result, self.trail))
        if log.isEnabledFor(logging.INFO):
            log.info(
                "%s[%s] succeeded in %.3f s", attempt.name, attempt.id, time.monotonic() - attempt.started
            )
        return outcome.finished(self.conclude(result))

    async def retry(self, task: Task[..., Any], ending: BodyEnding) -> Outcome:
        self.attempt.error = ending.error
        if self.attempt.args is self.args:
            body.convert_for_hooks(self.attempt, task)
        error = results.error_of(self.attempt.id, ending.result)
        self.attempt.trace = error.traceback
        delay = backoff_after(self.delivery.attempt, self.settings.backoff)
        if not isinstance(ending.error, Retry):
            await body.run_hooks(self.attempt, task, "error")
        elif ending.error.delay is not None:
            delay = ending.error.delay
        log.warning("%r will retry in %.1f s, after %s: %s", self.attempt, delay, error.type, error.message)
        return outcome.retry(delay, f"{error.type}: {error.message}")

    async def fail(self, ending: BodyEnding) -> Outcome:
        attempt = self.attempt
        attempt.error = ending.error
        if self.task:
            if attempt.args is self.args:
                body.convert_for_hooks(attempt, self.task)
            await body.run_hooks(attempt, self.task, "failure")
        if self.trail and attempt.find_hidden is None and any(map(self.is_secret, self.trail)):
            attempt.find_hidden = frozenset  # The letter's barrier holds those steps' arguments.
        ending = ending._replace(result=results.masked(ending.result, attempt.mask))
        effects = self.conclude(ending.result)
        if ending.result[:1] == results.ABORTED:
            log.info("%s[%s] was aborted", attempt.name, attempt.id)
            return outcome.finished(effects, "aborted")
        await body.run_hooks(attempt, self.task or attempt.host.app.ref(attempt.name), "error")
        error = results.error_of(attempt.id, ending.result)
        attempt.trace = error.traceback
        failure, trace = (attempt, error.type, error.message), error.traceback.rstrip()
        if is_json():
            log.error("%r failed with %s: %s", *failure, extra={"traceback": attempt.mask(trace)})
        else:
            log.error("%r failed with %s: %s\n%s", *failure, trace)
        reason = f"{error.type}: {error.message}"
        if self.delivery.fate is Fate.EXPIRED:
            return outcome.finished(effects, "failed")._replace(reason=reason)
        return outcome.dead(reason, effects)

    def is_secret(self, step: rollback.Finished) -> bool:
        task = self.attempt.host.app.tasks.get(step.name)
        return task is not None and task.signature.takes_secrets

    def conclude(self, result: bytes) -> list[Effect]:
        return self.waiters().tell(result)

    def waiters(self) -> Waiters:
        delivery = self.delivery
        # An abort that found the job waiting has told its waiters, and the id may be in use again by now.
        told = delivery.fate is Fate.ABORTED and delivery.detail == "announced"
        return Waiters(
            delivery.id, None if told else self.settings.keep_result, delivery.member_of, self.trail
        )

    async def hand_over(self) -> Outcome:
        """The task now belongs to the app's guest, which runs it as one of its own jobs."""
        guest = self.attempt.host.app.guest
        assert guest
        try:
            job = guest.take_over(self.attempt, self.delivery, self.waiters().pack())
        except Exception as error:
            return await self.fail(body.raised(error, retryable=False))
        return outcome.finished([job], "")
