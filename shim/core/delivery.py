"""A job as Redis holds it."""

from dataclasses import dataclass
from enum import StrEnum

from shim.core.effects import MIDDLE_RANK


class Fate(StrEnum):
    """What befell a delivery before this claim. Its runner decides whether it runs or only finalizes."""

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


def decode(key: bytes, record: bytes | None) -> Delivery | None:
    """None if the record is corrupt. `lua/include/record.lua` gives its layout."""
    head, newline, payload = (record or b"").partition(b"\n")
    try:
        fields = head.decode().split("\t")
        due, attempt, losses, fate, deferred, expires, id, name, queue, rank, kind, barrier, slot, waits = (
            fields
        )
        fate, _, detail = fate.partition(":")
        delivery = Delivery(
            key,
            id,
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
            (barrier, slot) if barrier else None,
            waits or None,
        )
    except (ValueError, KeyError, OverflowError):
        return None
    return delivery if newline and id and name and queue else None
