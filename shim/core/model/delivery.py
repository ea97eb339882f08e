"""A job as Redis holds it."""

from dataclasses import dataclass
from enum import StrEnum

from shim.core.model import record
from shim.core.model.effects import MIDDLE_RANK


class Fate(StrEnum):
    """What happened to a delivery before this claim. Its runner decides whether it runs or only finalizes."""

    FRESH = ""
    LOST = "lost"
    """Its worker's lease ran out."""
    CRASHED = "crashed"
    """Its process died under a live supervisor."""
    STOPPED = "stopped"
    """Its worker shut down without waiting for it."""
    TIMEOUT = "timeout"
    TERMINATED = "terminated"
    """It was revoked while it ran, and signalled."""
    ABORTED = "aborted"
    EXPIRED = "expired"
    CONDEMNED = "condemned"
    """It was lost or crashed too often to be tried again."""
    RECORDED = "recorded"
    """It ended, but its result may not have been stored."""

    @property
    def may_run(self) -> bool:
        """Whether nothing has yet decided how the job ends."""
        return self in _UNDECIDED


CHECKPOINT = "checkpoint"
"""The detail of `Fate.STOPPED` for a job that handed itself back. `recover.lua` has it too."""

_UNDECIDED = frozenset({Fate.FRESH, Fate.LOST, Fate.CRASHED, Fate.STOPPED})
_FATES = {fate.value: fate for fate in Fate}


@dataclass(slots=True)
class Delivery:
    key: bytes
    id: str
    name: str
    queue: str
    priority: int
    kind: str
    payload: bytes
    due: float
    """When it could first have started, by Redis's clock, like the other times here."""
    attempt: int
    losses: int
    fate: Fate
    detail: str
    """More on the fate: the signal, the limit in seconds, or how the process ended."""
    deferred_since: float | None
    expires_at: float | None
    member_of: tuple[str, str] | None
    waits_on: str | None
    line_key: str = ""
    """Its key in the stored form, or "" if it has none yet."""
    before_replay: int = 0
    """A worker moves the attempts before a replay here from `attempt`, so that they spend no retries."""

    @property
    def attempt_number(self) -> int:
        return self.attempt + self.before_replay

    @property
    def is_joinable(self) -> bool:
        """Whether it was stored for unique calls to join."""
        return b"=" in self.key.partition(b"\t")[2]


def decode(key: bytes, stored: bytes | None) -> Delivery | None:
    """None if the record is corrupt."""
    try:
        fields, payload = record.parse(stored or b"")
        due, attempt, losses, fate, deferred, expires, *head = fields
        job_id, name, queue, rank, kind, barrier, position, waits_on, line_key = head
        fate, _, detail = fate.partition(":")
        delivery = Delivery(
            key,
            job_id,
            name,
            queue,
            MIDDLE_RANK - int(rank),
            kind,
            payload,
            int(due) / 1000,
            int(attempt),
            int(losses),
            _FATES[fate],
            detail,
            int(deferred) / 1000 if deferred else None,
            int(expires) / 1000 if expires else None,
            (barrier, position) if barrier else None,
            waits_on or None,
            line_key,
        )
    except (ValueError, KeyError, OverflowError):
        return None
    return delivery if job_id and name and queue else None
