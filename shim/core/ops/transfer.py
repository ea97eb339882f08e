"""Moving jobs to and from another queueing system, each exactly once. Run each with `Store.run`."""

from collections.abc import Sequence
from typing import NamedTuple

from shim.core.durations import milliseconds
from shim.core.errors import BrokerError
from shim.core.model.delivery import Delivery, decode
from shim.core.model.effects import Effect
from shim.core.ops.transitions import BATCH, BATCH_BYTES, counted
from shim.core.redis.requests import Argument, Command, Key, Script, Steps


class Scanned(NamedTuple):
    delivery: Delivery
    running: bool
    place: int
    """Rises with the order in which ready jobs arrived. 0 for any other."""


class Export(NamedTuple):
    ticket: str
    """Names this one departure."""
    since: float
    delivery: Delivery


def scan_jobs(cursor: bytes = b"0", *, payloads: bool = False) -> Steps[tuple[bytes | None, list[Scanned]]]:
    """A page of all jobs, in no order, and the next page's cursor. A job may be on two pages."""
    cursor, page = yield Script("scan_jobs", (cursor, int(payloads)))
    found = [
        Scanned(delivery, bool(is_running), place)
        for key, record, is_running, place in page
        if (delivery := decode(key, record))
    ]
    return None if cursor == b"0" else cursor, found


def export_jobs(keys: Sequence[bytes]) -> Steps[None]:
    """Turn those of these deliveries that still wait into exports."""
    yield Script("export_jobs", keys)


def exports() -> Steps[list[Export]]:
    """The jobs that were released and are not yet known to have arrived, in the order of their release."""
    flat = yield Command(("HGETALL", Key("leaving")))
    found = [
        Export(ticket.decode(), int(ticket.split(b"-")[0]) / 1000, delivery)
        for ticket, record in zip(flat[::2], flat[1::2], strict=True)
        if (delivery := decode(ticket, record))
    ]
    return sorted(found, key=lambda export: int(export.ticket.split("-")[1]))


def confirm_exports(tickets: Sequence[str]) -> Steps[None]:
    if tickets:
        yield Command(("HDEL", Key("leaving"), *tickets))


def import_jobs(pairs: Sequence[tuple[Effect, Effect]]) -> Steps[list[bool]]:
    """Apply each job with its guard, in the order given. A guard that says no affects only its own pair."""
    answers, args, size = b"", list[Argument](), 0
    for number, (first, second) in enumerate(pairs, 1):
        encoded = (*first.encode(), *second.encode())
        args += encoded
        size += sum(map(len, encoded))
        if number == len(pairs) or len(args) >= 2 * BATCH or size > BATCH_BYTES:
            answers += yield Script("import_jobs", counted(args), numbered=True, replicated=True)
            args, size = [], 0
    if b"!" in answers:
        raise BrokerError("Redis refused to store a job. Check that its ACL allows the queue's keys.")
    return [answer == "1" for answer in answers.decode()]


def claim_mark(digest: str, claimant: str, ttl: float) -> Steps[bool]:
    """Whether this claimant is the first to ask for the digest within `ttl`. It may ask again."""
    first = yield Command(("SET", Key(f"once:{digest}"), claimant, "NX", "GET", "PX", milliseconds(ttl)))
    return first in (None, claimant.encode())


def is_marked(digest: str) -> Steps[bool]:
    """Whether a `Once` guard has seen the digest."""
    return bool((yield Command(("EXISTS", Key(f"once:{digest}")))))


def expire_marks(digests: Sequence[str], ttl: float) -> Steps[None]:
    """Let the digests' marks lapse after `ttl`, once the other system has let go of their messages."""
    for start in range(0, len(digests), BATCH):
        yield Script("expire_marks", (milliseconds(ttl), *counted(digests[start : start + BATCH])))
