"""How an attempt ended. A runner returns one, and the next exchange settles it."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from shim.core.durations import delay_ms, milliseconds
from shim.core.model.delivery import Fate
from shim.core.model.effects import Effect
from shim.core.model.masking import mask

Verb = Literal[
    "finish", "dead_letter", "retry", "requeue", "defer", "line_up", "unclaim", "recover", "drop", "note"
]
"""What `exchange.lua` does with a delivery. `note` has no delivery, and its effects replace the journal."""


class Outcome(NamedTuple):
    verb: Verb
    detail: str
    """The verb's argument: a reason, a delay in milliseconds, a fate, a key or a turn."""
    state: str
    """For the history: succeeded, failed, aborted, retrying, or "" if the job did not get to run."""
    effects: Sequence[Effect] = ()
    reason: str = ""
    """Whole and unmasked. What is stored of it is masked first, and then cut."""
    delay: float = 0.0
    """For `retrying`: how soon, which a burst worker waits for."""


def finished(effects: Sequence[Effect] = (), state: str = "succeeded", delay: float = 0.0) -> Outcome:
    """The delivery is over. If the effects enqueue its retry, give the state `retrying` and its delay."""
    return Outcome("finish", "", state, effects, "", delay)


def dead(reason: str, effects: Sequence[Effect] = ()) -> Outcome:
    """The job failed for good, and becomes a dead letter. Without a `letter_detail`, it is never trimmed."""
    return Outcome("dead_letter", one_line(mask(reason)), "failed", effects, reason)


def letter_detail(reason: str, life: float, payload_life: float | None) -> str:
    """For a job that got its verdict. A payload that hides something has a life of its own."""
    shorter = "" if payload_life is None else milliseconds(min(payload_life, life))
    return f"{milliseconds(life)}\t{shorter}\t{reason}"


def retry(delay: float, reason: str = "", effects: Sequence[Effect] = ()) -> Outcome:
    """The same delivery runs again as its next attempt."""
    return Outcome("retry", str(delay_ms(delay)), "retrying", effects, reason, delay)


def requeue(delay: float = 0.0, effects: Sequence[Effect] = ()) -> Outcome:
    """The same delivery runs again, as if fresh, spending no attempt."""
    return Outcome("requeue", str(delay_ms(delay)), "retrying", effects, "", delay)


def defer(delay: float) -> Outcome:
    """This worker cannot deal with the delivery. It keeps its fate, and notes since when it has waited."""
    return Outcome("defer", str(delay_ms(delay)), "")


def line_up(line_key: str) -> Outcome:
    """The job would run, but was claimed without its task's permits. It waits for them under this key."""
    return Outcome("line_up", line_key, "")


def interrupted(fate: Fate, detail: str = "") -> Outcome:
    """The attempt was cut short. The next claim of it applies its policy for that fate."""
    return Outcome("recover", f"{fate}:{detail}", "")


def unclaimed() -> Outcome:
    """The attempt never began, and the job goes back to the front of its queue."""
    return Outcome("unclaim", "", "")


def dropped(turn: int) -> Outcome:
    """Redis has already taken back the claim of this turn, since the job was fenced."""
    return Outcome("drop", str(turn), "")


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\ud800-\udfff]+", " ", text[:500])
