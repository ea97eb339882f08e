"""What a process does once its transaction has committed: send the rows, and delete them.

The table says which rows a savepoint has undone. Nothing here fails a commit or holds it for long, since
workers sweep what is left.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from weakref import WeakKeyDictionary

from shim.contrib.outbox.rows import Row, Rows, describe
from shim.contrib.outbox.sender import Report, Sender, with_predecessors
from shim.contrib.outbox.ticket import Ticket
from shim.core.errors import BrokerError
from shim.core.interface.process import PerProcess
from shim.core.interface.queue import App
from shim.core.interface.redis import outages

Wait = Callable[[Future[Report], float], object]
"""It waits for a send for at most so many seconds."""

PATIENCE = 0.5
_REDIS_PATIENCE = 0.04  # This is one more try, for a connection that went stale while it was idle.
_THREADS = 16

log = logging.getLogger("shim.outbox")


class _Courier:
    """It sends from threads, so that a server which does not answer cannot hold up the caller."""

    def __init__(self) -> None:
        self.threads = ThreadPoolExecutor(_THREADS, "shim-outbox")
        self.last_failed: Future[Report] | None = None
        """Until a send succeeds, no commit waits, and only one send at a time is tried."""

    def send(self, app: App, rows: Sequence[Row], own: set[str], wait: Wait) -> Report | None:
        sending = self.threads.submit(_send, app, rows, time.time(), own)
        was_failing = self.last_failed is not None
        if not was_failing:
            wait(sending, PATIENCE)
        report = sending.result() if sending.done() else None
        if report and not report.outage:
            self.last_failed = None
            return report
        if not was_failing:
            cause = report.outage if report else f"A send took over {PATIENCE:g} s."
            log.warning("%s Calls wait in the outbox, and a worker will send them.", cause)
        self.last_failed = sending
        sending.add_done_callback(self._note_end)
        return report

    def _note_end(self, sending: Future[Report]) -> None:
        if not sending.exception() and not sending.result().outage:
            self.last_failed = None


_couriers: PerProcess[WeakKeyDictionary[App, _Courier]] = PerProcess(WeakKeyDictionary)


def wait_in_thread(sending: Future[Report], seconds: float) -> None:
    futures.wait([sending], seconds)


def send(table: Rows, app: App, tickets: Sequence[Ticket], wait: Wait = wait_in_thread) -> None:
    for ticket in tickets:
        if ticket.job:
            ticket.job.may_wait = True
    couriers = _couriers.get()
    courier = couriers.get(app) or couriers.setdefault(app, _Courier())
    if (failed := courier.last_failed) and not failed.done():
        return
    own = {ticket.row.token: ticket for ticket in tickets if ticket.row}
    try:
        rows = with_predecessors(table, table.with_tokens(list(own)))
        if not rows or not (report := courier.send(app, rows, set(own), wait)):
            return
        for token, joins in report.joins.items():
            if token in own and (job := own[token].job):
                job.note_sent(joins)
        report.store(table)
        if report.sent:
            courier.threads.submit(_release_marks, app, report)
    except Exception as error:
        log.warning("A worker will finish sending a call, since this process could not: %s", describe(error))


def take_eager(table: Rows, tickets: Sequence[Ticket]) -> list[Callable[[], object]]:
    """What runs the eager calls that have committed."""
    runs = {ticket.row.token: ticket.run for ticket in tickets if ticket.row and ticket.run}
    rows = table.with_tokens(list(runs))
    table.discard(rows)
    return [runs[row.token] for row in rows]


def _send(app: App, rows: Sequence[Row], read_at: float, own: set[str]) -> Report:
    with outages.patient_for(_REDIS_PATIENCE):
        return Sender(app).send(rows, read_at, own)


def _release_marks(app: App, report: Report) -> None:
    with suppress(BrokerError), outages.patient_for(_REDIS_PATIENCE):
        report.release_marks(app)
