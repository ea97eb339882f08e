"""A worker's duty to an outbox: send the rows that their own process did not."""

import hashlib
import logging
import os
import threading
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress

from shim.contrib.outbox import names
from shim.contrib.outbox.rows import Rows, Table, describe
from shim.contrib.outbox.sender import PAGE, Sender, with_predecessors
from shim.core.errors import BrokerError
from shim.core.interface.queue import App, transfer

INTERVAL = 1.0
OUT_OF_TURN_EVERY = 30.0
_TURN = 3.0

log = logging.getLogger("shim.outbox")


def run(app: App, tables: Callable[[], list[Table]], stopped: threading.Event) -> None:
    """Each table has a thread, so that a database that hangs holds up no other."""
    started = set()
    while True:
        for table in tables():
            if table.label not in started:
                started.add(table.label)
                sweeper = Sweeper(app, table)
                threading.Thread(target=sweeper.run, args=(stopped,), name="shim-sweep", daemon=True).start()
        if stopped.wait(INTERVAL):
            return


def run_once(app: App, tables: Callable[[], list[Table]]) -> None:
    for table in tables():
        try:
            sweep_all(app, table)
        except Exception as error:
            log.error("Cannot sweep the outbox in %s: %s", table.label, describe(error))


def sweep_all(app: App, table: Table) -> int:
    with table.open() as rows:
        return sweep(app, rows, names.exchange(app, is_fresh=True), rows.newest_id()) if rows else 0


def sweep(
    app: App, table: Rows, apps: Collection[str], up_to: int, goes_on: Callable[[], bool] = lambda: True
) -> int:
    """Send the rows up to this id, and give how many went."""
    sender, after, count = Sender(app), 0, 0
    while goes_on():
        read_at = time.time()
        if not (page := table.waiting(apps, after, up_to, PAGE)):
            break
        report = sender.send(with_predecessors(table, page, apps), read_at)
        report.store(table)
        if report.outage:
            raise report.outage
        report.release_marks(app)
        after, count = page[-1].id, count + len(report.sent)
    return count


class Sweeper:
    """Sweeps are safe side by side. Workers take turns only so that a fleet holds one connection."""

    def __init__(self, app: App, table: Table) -> None:
        self._app, self._table = app, table
        self._name = os.urandom(8).hex()
        # A native app leaves Celery's calls alone, so it must not keep the turn from a Celery app.
        place = repr((table.label, app.guest is None))
        self._turn = f"outbox-turn:{hashlib.sha256(place.encode()).hexdigest()[:32]}"
        self._connection = ExitStack()
        self._rows: Rows | None = None
        self._seen_id = 0
        self._swept_at = time.monotonic()
        self._is_failing = False

    def run(self, stopped: threading.Event) -> None:
        pause = 0.0
        while not stopped.wait(pause):
            pause = self._step(stopped)
        self._disconnect()

    def _step(self, stopped: threading.Event) -> float:
        try:
            if self._take_turn():
                return self._sweep_in_turn(stopped)
            self._disconnect()
            # Two databases may have one label, as `localhost` does.
            if time.monotonic() > self._swept_at + OUT_OF_TURN_EVERY:
                self._swept_at = time.monotonic()
                sweep_all(self._app, self._table)
        except BrokerError:  # The worker reports its own Redis's outage.
            pass
        except Exception as error:
            if not self._is_failing:
                log.error("Cannot sweep the outbox in %s: %s", self._table.label, describe(error))
            self._is_failing = True
            self._disconnect()
            with suppress(BrokerError):  # Another worker may be able to reach the database.
                self._app.store.run(transfer.expire_marks([self._turn], 0))
            return 2 * INTERVAL
        return INTERVAL

    def _sweep_in_turn(self, stopped: threading.Event) -> float:
        self._rows = rows = self._rows or self._connection.enter_context(self._table.open())
        if rows is None:
            self._disconnect()
            return OUT_OF_TURN_EVERY

        def goes_on() -> bool:
            self._app.store.run(names.note_sweep())
            return self._take_turn() and not stopped.is_set()

        # A row that is newer than the last look is most likely being sent by its own process.
        up_to, self._seen_id = self._seen_id, rows.newest_id()
        if count := sweep(self._app, rows, names.exchange(self._app, is_fresh=True), up_to, goes_on):
            log.info("Sent %d calls that were left in the outbox", count)
        self._swept_at, self._is_failing = time.monotonic(), False
        return INTERVAL

    def _take_turn(self) -> bool:
        run = self._app.store.run
        if self._table.is_local:
            return True
        if is_ours := run(transfer.claim_mark(self._turn, self._name, _TURN)):
            run(transfer.expire_marks([self._turn], _TURN))
        return is_ours

    def _disconnect(self) -> None:
        self._rows = None
        with suppress(Exception):  # The connection may be broken.
            self._connection.close()
