"""What a consumer does to the jobs that it claims."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, NewType

from shim.core.durations import milliseconds
from shim.core.model.lane_plan import LanePlan
from shim.core.model.outcome import Verb
from shim.core.ops import transitions
from shim.core.ops.transitions import Encoded, counted, format_queues
from shim.core.redis.requests import Argument, Command, Key, Script, Steps

# A consumer's own marker starts with a character that no queue's name has. `prelude.lua` has it too.
_OWN_MARKER = "\t"
_SELECTION_MARK = "\v"


class Claim(NamedTuple):
    """Names one claim of one delivery, which scripts check before they act for it."""

    consumer: str
    key: bytes
    turn: int


class ClaimRule(NamedTuple):
    """How a consumer chooses among its queues and lanes."""

    in_order: bool
    """Whether the first listed queue wins a tie. Otherwise tied queues take turns."""
    lane_plan: str
    """What `format_plan` gave. It is made once, since every exchange carries it."""


@dataclass(slots=True)
class EncodedOutcome:
    """An outcome, as an exchange takes it."""

    key: bytes
    verb: Verb
    detail: str = ""
    effects: Sequence[Encoded] = ()


Exchange = NewType("Exchange", list[Argument])
"""One turn of a consumer. If it is sent again, Redis gives the same answer."""


class Exchanged(NamedTuple):
    now_ms: int
    due_in_ms: int | None
    """How soon a scheduled or throttled job may be due, if there is one."""
    serves: bytes | None
    """The queues to sleep on, if a slot stayed free. `parse_queues` reads them."""
    keys: list[bytes]
    records: list[bytes | None]
    unadmitted: list[bytes]
    """Those of the keys that may not start their bodies, since they hold no permits."""


class Refusal(Enum):
    FENCED = b"fenced"
    """The consumer's jobs were recovered, and it must join again."""
    BEHIND = b"behind"
    """Redis has lost earlier turns, and the consumer must reconcile."""


class Unsettled(NamedTuple):
    """A job that a consumer is running, or has not yet settled."""

    key: bytes
    turn: int
    due: float


def join(worker: str, consumer: str, turn: int, lease: float, queues: Iterable[str]) -> Steps[None]:
    yield Script("join", (worker, consumer, turn, milliseconds(lease), format_queues(queues)))


def prepare_exchange(
    worker: str,
    consumer: str,
    turn: int,
    free: int,
    woken_by: str | None,
    rule: ClaimRule,
    journal: bytes,
    ended: Sequence[EncodedOutcome],
) -> Steps[Exchange]:
    """`woken_by` is None if the consumer did not sleep, or else what `sleep` gave."""
    args: list[Argument] = [
        worker,
        consumer,
        str(turn),
        str(free),
        "0" if woken_by is None else "1",
        woken_by or "",
        "1" if rule.in_order else "0",
        rule.lane_plan,
        journal,
        str(len(ended)),
    ]
    for each in ended:
        effects = each.effects
        # A lone effect always fits.
        fitted = effects[0] if len(effects) == 1 else (yield from transitions.fit(effects)).args
        args += (each.key, each.verb, each.detail, str(len(fitted)), *fitted)
    return Exchange(args)


def exchange(request: Exchange) -> Steps[Exchanged | Refusal]:
    """Settle outcomes, promote what is due, and claim a job for each free slot."""
    reply = yield Script("exchange", request)
    if isinstance(reply, bytes):
        return Refusal(reply)
    exchanged = Exchanged._make(reply)
    if not exchanged.records:  # The script leaves them out if they are large.
        for key in exchanged.keys:
            exchanged.records.append((yield Command(("HGET", Key("jobs"), key))))
    return exchanged


def format_plan(plan: LanePlan | None) -> str:
    if not plan:
        return ""
    return json.dumps({**plan._asdict(), "lanes": [lane._asdict() for lane in plan.lanes]})


def reconcile(consumer: str, last_turn: int, unsettled: Sequence[Unsettled]) -> Steps[set[bytes]]:
    """Gives the keys that the consumer still holds. The others that Redis listed for it count as lost."""
    args: list[Argument] = [consumer, last_turn, len(unsettled)]
    for key, turn, due in unsettled:
        args += (key, turn, round(due * 1000))
    return set((yield Script("reconcile", args)))


def apply(claim: Claim, claimed_at: float, effects: Sequence[Encoded]) -> Steps[bool]:
    """Apply a running job's effects now. False if the job has been taken from its consumer."""
    args = (yield from transitions.fit(effects)).args
    reply: bytes = yield Script("report", (*claim, round(claimed_at * 1000), *counted(args)), numbered=True)
    return reply == b"applied"


def apply_if_forgotten(claim: Claim, claimed_at: float, effects: Sequence[Encoded]) -> Steps[bool]:
    """Apply an outcome that cannot be settled, if that is because Redis was emptied while its job ran."""
    return apply(claim._replace(turn=0), claimed_at, effects)  # No claim has that turn.


def saved_ending(key: bytes) -> Steps[bytes | None]:
    """What a `SaveEnding` effect kept for the delivery."""
    ending: bytes | None = yield Command(("HGET", Key("recorded"), key))
    return ending


def is_selection(queues: Sequence[str]) -> bool:
    """Whether an exchange's queues are one selection, which stands for a pattern or a long list."""
    return any(queue.startswith(_SELECTION_MARK) for queue in queues[:1])


def selected(selection: str) -> Steps[list[str] | None]:
    """The entries of a selection, if it still exists."""
    entries = yield Command(("HGET", Key(f"selection:{selection}"), "\tserves"))
    return transitions.parse_queues(entries) if entries else None


def saved_state(key: bytes) -> Steps[bytes | None]:
    """What a `SaveState` effect kept for the delivery."""
    state: bytes | None = yield Command(("HGET", Key("saved"), key))
    return state


def sleep(consumer: str, queues: Sequence[str], seconds: float) -> Steps[str]:
    """Block on markers and never on a job, since a marker that is lost costs only time.

    Gives the queue whose marker it took, or "" for none.
    """
    markers = [Key(f"wake:{name}") for name in (_OWN_MARKER + consumer, *queues)]
    popped = yield Command(("BZPOPMIN", *markers, f"{seconds:.3f}"), seconds)
    marker = popped[0].decode().partition("}:wake:")[2] if popped else ""
    return "" if marker.startswith(_OWN_MARKER) else marker


def wake(consumer: str, queues: Sequence[str] = ()) -> Steps[None]:
    """End a consumer's sleep. Other consumers are woken for any jobs that are ready in `queues`."""
    yield Script("wake_consumer", (consumer, *queues))
