"""Sends committed rows to their queue. Any number of processes may send one row, and the first one counts.

Each sends a line's rows oldest first, so the line keeps its order with no lock in the database.
"""

import logging
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from shim.contrib.outbox import names, payload
from shim.contrib.outbox.marks import Postponed, mark_of
from shim.contrib.outbox.rows import ANY_LINE, Row, Rows
from shim.core.errors import BrokerError, ShimError
from shim.core.interface.queue import App, Joins, Once, StoredPut, masking, transfer, transitions
from shim.core.interface.redis import Refused

if TYPE_CHECKING:
    from shim.contrib.outbox.celery_sender import CelerySender

PAGE = 100

# A mark must outlive its row, however long the database is away. Once the row is deleted, the mark only has
# to outlast the senders that read the row before that, and those give up long before it lapses.
_WITH_ITS_ROW, _AFTER_ITS_ROW, _READ_IS_GOOD_FOR = 365 * 86400.0, 3600.0, 300.0
_PARTLY_SENT = "It may be partly sent."

log = logging.getLogger("shim.outbox")


@dataclass
class Report:
    sent: list[Row] = field(default_factory=list)
    joins: dict[str, Joins] = field(default_factory=dict)
    """By token, for those of `sent` that no other sender had sent first."""
    refused: list[tuple[Row, str]] = field(default_factory=list)
    outage: BrokerError | None = None

    def store(self, table: Rows) -> None:
        for row, reason in self.refused:
            table.set_aside(row, reason)
            log.error("Set aside the outbox's row %d, a call of %s: %s", row.id, row.task, reason)
        table.delete_sent(self.sent)

    def release_marks(self, app: App) -> None:
        """Call it once the report is stored."""
        app.store.run(transfer.expire_marks([mark_of(row.token) for row in self.sent], _AFTER_ITS_ROW))


def retry(app: App, table: Rows, rows: Sequence[Row]) -> None:
    """A row that Redis refused in part has its mark, which would make the next try pass for a repeat."""
    marks = [mark_of(row.token) for row in rows if row.reason and row.reason.startswith(_PARTLY_SENT)]
    app.store.run(transfer.expire_marks(marks, 0))
    table.retry(rows)


def with_predecessors(table: Rows, rows: Sequence[Row], apps: Collection[str] = ()) -> list[Row]:
    """The rows in order, with those that they must not overtake. One behind too many is left out."""
    ordered = [row for row in rows if row.line]
    if not ordered:
        return list(rows)
    limit = len(ordered) + PAGE
    earlier = table.in_lines(apps, {row.line for row in rows if row.line}, ordered[-1].id, limit)
    if any(row.line == ANY_LINE for row in earlier):  # It stands behind the rows of every other line.
        earlier = table.in_lines(apps, [ANY_LINE], ordered[-1].id, limit)
    return sorted([*earlier, *(row for row in rows if not row.line)])


class Sender:
    """It serves one commit or one sweep, and uses no database."""

    def __init__(self, app: App) -> None:
        self._app = app

    def send(self, rows: Sequence[Row], read_at: float, just_committed: Collection[str] = ()) -> Report:
        report, held = Report(), set[str]()
        try:
            self._app.store.greet()
            own = names.exchange(self._app)
            for row in rows:
                if row.app not in own or time.time() > read_at + _READ_IS_GOOD_FOR:
                    continue
                is_behind = row.line in held or ANY_LINE in held or (held and row.line == ANY_LINE)
                if (row.line and is_behind) or (
                    not self._settle(row, row.token in just_committed, report) and row.line
                ):
                    held.add(row.line)
        except BrokerError as error:
            report.outage = error
        return report

    def _settle(self, row: Row, is_new: bool, report: Report) -> bool:
        """False if the row must wait."""
        try:
            joins = self._send(row, 0.0 if is_new else max(time.time() - row.created_ms / 1000, 0))
        except Postponed:
            return False
        except (transitions.PartlyRefused, Refused) as error:
            # Scripts do not roll back. One that failed after its guard would pass for sent at the next try.
            if not self._app.store.run(transfer.is_marked(mark_of(row.token))):
                raise
            report.refused.append((row, f"{_PARTLY_SENT} {error}"))
        except BrokerError:
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, ShimError) else f"{type(error).__name__}: {error}"
            report.refused.append((row, masking.mask(reason)))
        else:
            report.sent.append(row)
            if joins is not None:
                report.joins[row.token] = joins
        return True

    def _send(self, row: Row, waited: float) -> Joins | None:
        """None if the row had been sent before."""
        stored, notes = payload.unpack(row.payload)
        effects = [each.aged(waited) if isinstance(each, StoredPut) else each for each in stored]
        is_celerys = notes or any(
            isinstance(each, StoredPut) and each.head.kind != "native" for each in stored
        )
        if is_celerys:
            effects = self._celery.route(row.token, effects, notes)
        once, joins = Once(mark_of(row.token), _WITH_ITS_ROW), Joins()
        if not self._app.store.run(transitions.enqueue([once, *effects], joins)):
            return None
        if is_celerys:
            self._celery.announce(notes)
        return joins

    @cached_property
    def _celery(self) -> "CelerySender":
        if self._app.guest is None:  # A native app may share a namespace with the Celery app that wrote it.
            raise Postponed
        from shim.contrib.outbox.celery_sender import CelerySender

        return CelerySender(self._app)
