"""A position in a barrier that has no job yet, and the watch job that fails it if it never gets one.

There are two: that of a sender who is still reading its header from a generator, and one that
`add_to_chord(lazy=True)` reserved. Whoever made the reservation leaves a mark in a table for the watch.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from shim.core.errors import BrokerError
from shim.core.interface.queue import HIGHEST, Add, Outcome, Put, outcome, tables, transitions
from shim.core.interface.runner import Attempt
from shim.interop import gateway, messages

if TYPE_CHECKING:
    from shim.compat.app.base import Celery

JOIN_KIND = "chord"
WATCH_NAME = "celery.chord_watch"
OPTION = "chord_reservation"  # On a lazily added signature, this option names its mark.
PERIOD = 60.0

_SHORTEST_RESERVATION = 3600.0
_TABLE = "chord-holds"
_TABLE_LIFE = 30 * 86400.0


class _WatchHeaders(messages.Headers):
    period: float
    patience: float | None


def watch(position: Sequence[str], queue: str, patience: float | None = None) -> Put:
    """With `patience`, one mark is due within those seconds. Without, a new one is due in each period."""
    period = min(PERIOD, patience or PERIOD)
    headers = _WatchHeaders(id=name_of(position), task=WATCH_NAME, period=period, patience=patience)
    message = messages.Message(headers, {}, b"[[], {}, null]", "application/json", "utf-8")
    envelope = messages.envelope(message, queue, HIGHEST, member_of=(position[0], position[1]))
    envelope.kind, envelope.delay = JOIN_KIND, period
    return Put(envelope)


def patience_of(app: Celery) -> float:
    """Celery counts a late member for as long as it keeps the others' results."""
    kept_for = app.backend.prepare_expires(None) or _TABLE_LIFE
    return float(app.conf.result_chord_expires or max(kept_for, _SHORTEST_RESERVATION))


def name_of(position: Sequence[str]) -> str:
    return " ".join(position)


def mark(name: str) -> Add:
    return Add(_TABLE, name, 1, _TABLE_LIFE)


@contextmanager
def keep_reserved(app: Celery, position: Sequence[str]) -> Iterator[None]:
    """Keep `position` reserved for as long as this process is in the block."""
    name, left = name_of(position), threading.Event()

    def renew() -> None:
        while not left.wait(PERIOD / 20):
            with suppress(BrokerError):
                gateway.run(app, transitions.enqueue([mark(name)]))

    threading.Thread(target=renew, name="chord-sender", daemon=True).start()
    try:
        yield
    finally:
        left.set()
        # The watch has nothing left to wait for, so it ends now and not a period later.
        with suppress(BrokerError):
            gateway.run(app, tables.delete(_TABLE, name))
            gateway.run(app, transitions.make_due([name.encode()]))


async def check(attempt: Attempt) -> Outcome | str:
    """The watch's outcome, or why its position is to fail. Failing a filled position changes nothing."""
    delivery, ask = attempt.delivery, attempt.host.ask
    message = messages.unpack(delivery.payload, delivery.id, delivery.name, delivery.queue)
    period, patience = message.custom_header("period"), message.custom_header("patience")
    if await ask(lambda: tables.get(_TABLE, delivery.id)):
        await ask(lambda: tables.delete(_TABLE, delivery.id))
        return outcome.finished() if patience else outcome.retry(period, "The header is still being sent")
    if not patience:
        return "The process that was sending the header has gone"
    if delivery.attempt * period < patience:
        return outcome.retry(period, "A lazily added member has not been sent yet")
    return f"A member that was added with lazy=True was not sent within {patience:g} s (result_chord_expires)"
