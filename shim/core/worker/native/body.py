"""Runs a native task's own code: its hooks, and its body inside the middleware."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from shim.core.api.task import Task
from shim.core.errors import JobAborted, PayloadError, Retry
from shim.core.logs import log
from shim.core.model.delivery import Fate
from shim.core.payload import results
from shim.core.worker.aio.timeout import Lingering
from shim.core.worker.attempt import Attempt, HandedBack, Interrupted, TimedOut
from shim.core.worker.native import databases
from shim.core.worker.native.observed import ObservedBody

# A job lost this often runs in a process of its own, so that it cannot take its neighbours with it.
SUSPECT_LOSSES = 2


class BodyEnding(NamedTuple):
    result: bytes
    error: BaseException | None = None
    retryable: bool = False
    from_body: bool = False

    def __reduce__(self) -> Any:
        import pickle

        try:
            error = pickle.loads(pickle.dumps(self.error))
        except Exception:
            error = results.error_of("", self.result)
        return BodyEnding, (self.result, error, *self[2:])


def raised(error: BaseException, retryable: bool) -> BodyEnding:
    return BodyEnding(results.failure_from(error), error, retryable)


def ended_by(attempt: Attempt, type: str, message: str) -> BodyEnding:
    result = results.failure(type, message)
    return BodyEnding(result, results.error_of(attempt.id, result))


def _aborted(attempt: Attempt) -> BodyEnding:
    return BodyEnding(results.abortion(), JobAborted(attempt.id, "JobAborted", "The job was aborted."))


def _timed_out(task: Task[..., Any], seconds: object) -> BodyEnding:
    error = TimeoutError(f"{task.name} was stopped at its timeout of {seconds} s.")
    return raised(error, isinstance(error, task.settings.retry_on))


def _lingering(task: Task[..., Any], seconds: object) -> BodyEnding:
    message = (
        f"{task.name} was stopped at its timeout of {seconds} s, but a call that it handed to a thread runs "
        "on, so it is not retried. Give that call a timeout of its own, or make the task a plain def, whose "
        "process can be killed."
    )
    return raised(TimeoutError(message), retryable=False)


def ending_from_fate(attempt: Attempt, task: Task[..., Any]) -> BodyEnding:
    """The ending of a delivery whose fate forbids it to run."""
    delivery = attempt.delivery
    match delivery.fate:
        case Fate.TIMEOUT:
            return _timed_out(task, delivery.detail)
        case Fate.EXPIRED:
            return ended_by(attempt, "Expired", "The job expired before a worker could start it.")
        case Fate.ABORTED | Fate.TERMINATED:
            return _aborted(attempt)
    message = (
        f"The process that ran the job died {delivery.losses} times ({delivery.detail or 'no cause known'})."
    )
    return ended_by(attempt, "WorkerLost", message)


async def run(
    attempt: Attempt, task: Task[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> BodyEnding:
    """One attempt, from arguments that are still plain data."""
    try:
        task.signature.check_shape(task.name, len(args), kwargs)
    except TypeError as error:
        fix = "Give the task a signature that takes this call, and replay its dead letter."
        return raised(TypeError(f"{error} {fix}"), retryable=False)
    try:
        attempt.args, attempt.kwargs = task.signature.arguments(args, kwargs)
    except PayloadError as error:
        return raised(error, retryable=False)
    attempt.has_verdict = True
    if task.hooks:
        await run_hooks(attempt, task, "running")
    try:
        if (attempt.timeout and not task.is_async) or attempt.delivery.losses >= SUSPECT_LOSSES:
            ending = await attempt.host.isolated(attempt, _convert_and_perform, args, kwargs)
        else:
            ending = await _perform(attempt, task)
    except TimedOut:
        ending = _timed_out(task, f"{attempt.timeout:g}")
    except Interrupted:
        if not attempt.aborted:
            raise
    if attempt.aborted:
        return _aborted(attempt)
    if isinstance(ending.error, HandedBack):
        raise ending.error
    return ending


async def _convert_and_perform(attempt: Attempt, args: Sequence[Any], kwargs: dict[str, Any]) -> BodyEnding:
    task = attempt.host.app.tasks[attempt.name]
    attempt.args, attempt.kwargs = task.signature.arguments(args, kwargs)
    return await _perform(attempt, task)


async def _perform(attempt: Attempt, task: Task[..., Any]) -> BodyEnding:
    assert task.function
    host, value = attempt.host, None
    function = partial(task.function, *attempt.args, **attempt.kwargs)
    try:
        if host.app.middleware:
            with contextlib.ExitStack() as stack:
                for middleware in host.app.middleware:
                    stack.enter_context(middleware.execute(attempt))
                try:
                    value = await _run_body(attempt, task, function)
                except BaseException as error:
                    attempt.will_retry = _will_retry(attempt, task, error)
                    raise
        else:
            value = await _run_body(attempt, task, function)
    except Lingering:
        return _lingering(task, f"{attempt.timeout:g}")
    except TimedOut:
        return _timed_out(task, f"{attempt.timeout:g}")
    except HandedBack as error:  # As an ending, it can leave an isolated process.
        return BodyEnding(b"", error)
    except BaseException as error:
        if _is_the_workers_doing(error, attempt):
            raise Interrupted from None
        return raised(error, _is_retryable(error, task))._replace(from_body=True)
    try:
        if task.signature.result_needs_check:
            task.signature.check_result(value)
        return BodyEnding(results.success(value))
    except PayloadError as error:
        return raised(error, retryable=False)


def _run_body(attempt: Attempt, task: Task[..., Any], function: Callable[[], Any]) -> Awaitable[Any]:
    guest = attempt.host.app.guest
    if guest and (observer := guest.observer(attempt)):
        observed = ObservedBody(attempt, observer, partial(_will_retry, attempt, task))
        return observed.run(function, task.is_async)
    return attempt.host.run_body(attempt, databases.tended(attempt, function), task.is_async)


def _will_retry(attempt: Attempt, task: Task[..., Any], error: BaseException) -> bool:
    return _is_retryable(error, task) and attempt.attempt <= attempt.retries


async def tell_guest(attempt: Attempt, ending: BodyEnding) -> None:
    """Of a failure that no body raised. It has heard of the others."""
    guest = attempt.host.app.guest
    if guest and ending.error and not ending.from_body and (observer := guest.observer(attempt)):
        await attempt.host.call(databases.tended(attempt, observer.raised), ending.error, attempt.will_retry)


def _is_the_workers_doing(error: BaseException, attempt: Attempt) -> bool:
    """Anything else that a task's code raises is its own failure, `SystemExit` included."""
    return isinstance(error, Interrupted) or attempt.host.is_cancelled()


def _is_retryable(error: BaseException, task: Task[..., Any]) -> bool:
    if isinstance(error, TimedOut):
        return not isinstance(error, Lingering) and issubclass(TimeoutError, task.settings.retry_on)
    return isinstance(error, (Retry, *task.settings.retry_on))


def convert_for_hooks(attempt: Attempt, task: Task[..., Any]) -> None:
    """For an attempt whose body does not run. Arguments that do not fit stay plain data."""
    with contextlib.suppress(PayloadError):
        attempt.args, attempt.kwargs = task.signature.arguments(attempt.args, attempt.kwargs)


async def run_hooks(attempt: Attempt, task: Task[..., Any], event: str, result: bytes | None = None) -> None:
    """A hook that raises is logged, and changes nothing."""
    for hook in task.app.error_hooks if event == "error" else task.hooks.get(event, ()):
        try:
            if result:
                attempt.result = task.signature.result(results.value_of(attempt.id, result))
            await attempt.host.call(databases.tended(attempt, hook), attempt)
        except HandedBack:
            raise
        except BaseException as error:
            if _is_the_workers_doing(error, attempt):
                raise Interrupted from None
            log.exception("The %s hook of %r raised", event, attempt)
