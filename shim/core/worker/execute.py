"""From a claimed job to its outcome: what holds for every kind of job, before and after its runner."""

from shim.core.api.context import CURRENT
from shim.core.logs import log
from shim.core.model import outcome
from shim.core.model.delivery import CHECKPOINT, Fate
from shim.core.model.effects import Arrive, Close, EndReplay, SaveState
from shim.core.model.outcome import Outcome
from shim.core.ops import dead_letters, history
from shim.core.worker import progress_writer
from shim.core.worker.attempt import Attempt, Fenced, HandedBack, Runner
from shim.core.worker.masked_logs import mask_logs_of
from shim.core.worker.native import rollback
from shim.core.worker.native import runner as native

MAX_LOSSES = 4

_BUILT_IN: dict[str, Runner] = {"native": native, rollback.KIND: rollback}

mask_logs_of("shim.worker", "shim.worker.job")


async def execute(attempt: Attempt) -> Outcome:
    delivery, attempt.retention = attempt.delivery, attempt.host.app.retention
    if delivery.fate is not Fate.FRESH:
        attempt.earlier_runs = await attempt.host.ask(lambda: history.earlier_runs(delivery.id))
    if delivery.fate is not Fate.FRESH or delivery.attempt > 1:
        await attempt.load_saved()
    if delivery.attempt > 1:
        earlier = await attempt.host.ask(lambda: dead_letters.attempts_before_replay(delivery.id))
        if earlier < delivery.attempt:
            delivery.attempt, delivery.before_replay = delivery.attempt - earlier, earlier
    if delivery.fate is Fate.FRESH:
        if delivery.expires_at is not None and delivery.expires_at <= attempt.claimed_at:
            delivery.fate = Fate.EXPIRED
    elif delivery.losses >= MAX_LOSSES and delivery.fate in (Fate.LOST, Fate.CRASHED):
        delivery.fate = Fate.CONDEMNED
    attempt.only_finalizes = not delivery.fate.may_run
    runner = _BUILT_IN.get(delivery.kind) or attempt.host.app.runners.get(delivery.kind)
    token = CURRENT.set(attempt)
    try:
        if delivery.losses > MAX_LOSSES + 2:
            ended: Outcome | None = abandon(attempt, "WorkerLost: even its failure path kills its worker")
        elif runner:
            ended = await runner.run(attempt)
        else:
            ended = attempt.wait_for_its_task() or abandon(attempt, f"No worker runs {delivery.kind!r} jobs")
    except Fenced:
        log.warning("%r is stopped: the job was recovered while it ran", attempt)
        ended = None
    except HandedBack:
        log.info("%r is handed back, and will resume from what it saved", attempt)
        ended = outcome.interrupted(Fate.STOPPED, CHECKPOINT)
    except Exception as error:
        log.exception("%r could not be run", attempt)
        ended = abandon(attempt, f"{type(error).__name__}: {error}")
    finally:
        CURRENT.reset(token)
        last_report = progress_writer.finish(attempt) if attempt.reporting else None
        # A thread or asyncio task that the body left running may neither report nor save.
        attempt.reporting = attempt.has_ended = True
    if not ended:
        return outcome.dropped(attempt.turn)
    if ended.verb == "dead_letter":
        ended = ended._replace(detail=_letter_detail(attempt, ended.reason))
    if attempt.may_have_saved and ended.verb == "finish":
        # It goes first, since a retry may take the same key.
        ended = ended._replace(effects=[SaveState(delivery.key, b""), *ended.effects])
    if delivery.before_replay and ended.verb in ("finish", "dead_letter"):
        ended = ended._replace(effects=[*ended.effects, EndReplay(delivery.id)])
    if last_report:
        ended = ended._replace(effects=[*last_report, *ended.effects])
    if delivery.waits_on and ended.verb == "finish":
        ended = ended._replace(effects=[*ended.effects, Close(delivery.waits_on)])
    return ended


def _letter_detail(attempt: Attempt, reason: str) -> str:
    reason = outcome.one_line(attempt.mask(reason))
    if not attempt.has_verdict:
        return reason
    payload_life = None if attempt.hidden is None else attempt.keep_result
    return outcome.letter_detail(reason, attempt.retention.letters, payload_life)


def abandon(attempt: Attempt, reason: str) -> Outcome:
    """Set the job aside without any of its own code. Whoever waits on it still learns."""
    attempt.has_verdict, reason = False, attempt.mask(reason)
    attempt.summary = attempt.summary or ("(...)", "{}")  # Nobody has checked what its payload hides.
    log.error("%r is a dead letter: %s", attempt, reason)
    delivery = attempt.delivery
    effects = [Arrive(*delivery.member_of, b"")] if delivery.member_of else []
    return outcome.dead(reason, [*effects, *native.abandoned(delivery, reason)])
