"""A waiting Celery call whose name now belongs to a native task.

The core runs it as one of its own, with the native task's retries, limits and hooks. Its result and the rest
of its workflow stay Celery's, because that is what its sender is waiting on.
"""

from dataclasses import replace

from shim.compat import states
from shim.compat.app.running.job import Job
from shim.compat.app.trace.ledger import Ending
from shim.compat.app.trace.tracer import keeps
from shim.compat.exceptions import TaskRevokedError
from shim.core import codec, results
from shim.core.effects import Result
from shim.core.errors import PayloadError
from shim.core.worker import native
from shim.core.worker.attempt import Attempt
from shim.core.worker.outcome import Outcome


async def run_natively(job: Job, attempt: Attempt) -> Outcome | None:
    delivery = attempt.delivery
    try:
        payload = codec.pack([[list(job.fields["args"]), job.fields["kwargs"]], None])
    except PayloadError as error:
        return await attempt.host.call(job.give_up, error)  # type: ignore[no-any-return]
    attempt.delivery = replace(delivery, payload=payload, member_of=None)
    try:
        ended = await native.run(attempt)
    finally:
        attempt.delivery = delivery
    if ended is None or ended.state == "retrying":
        return ended
    return await attempt.host.call(_conclude, job, ended)  # type: ignore[no-any-return]


def _conclude(job: Job, ended: Outcome) -> Outcome | None:
    result = next(
        (effect.value for effect in ended.effects if isinstance(effect, Result)), results.abortion()
    )
    if ended.state == "succeeded":
        ending = Ending(states.SUCCESS, results.value_of(job.delivery.id, result))
    elif ended.state == "aborted":
        ending = Ending(states.REVOKED, TaskRevokedError("revoked"))
    else:
        error = results.error_of(job.delivery.id, result)
        ending = Ending(states.FAILURE, job.attempt.error or error, error.traceback)
    context = job.context()
    ending.keep = keeps(job.task, context, error=ending.state != states.SUCCESS)
    job.ledger.close(job.task, context, ending, watched=False)
    return job.ledger.outcome()
