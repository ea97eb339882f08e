"""Follows the application's transaction, and sends its calls once it has committed."""

import asyncio
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import sqlalchemy as sa
from sqlalchemy import event, orm
from sqlalchemy.util import await_only

from shim.contrib.outbox import commit
from shim.contrib.outbox.rows import Rows
from shim.contrib.outbox.ticket import Ticket
from shim.contrib.sqlalchemy.table import JustCommitted
from shim.core.interface.queue import App

Eager = list[Callable[[], object]]

_ADDED, _UNWRITTEN, _EAGER = "shim.outbox.added", "shim.outbox.unwritten", "shim.outbox.eager"


class Added:
    """The calls that one transaction has written, which are sent on its connection once it has committed."""

    def __init__(self, connection: sa.Connection) -> None:
        # The pool keeps this, and must still be able to collect a connection that was abandoned.
        self._connection = weakref.ref(connection)
        self._transaction = weakref.ref(connection.get_transaction() or self)
        self._tickets: dict[tuple[sa.Table, App], list[Ticket]] = {}
        self._eager: Eager | None = None

    @classmethod
    def of(cls, connection: sa.Connection) -> "Added":
        _watch_commits(connection.dialect)
        added: Added | None = connection.info.get(_ADDED)
        if added is None or added.connection() is not connection:
            added = connection.info[_ADDED] = cls(connection)
        return added

    def connection(self) -> sa.Connection | None:
        """It is None once the transaction has ended."""
        connection, transaction = self._connection(), self._transaction()
        return (
            connection if connection and transaction and connection.get_transaction() is transaction else None
        )

    def note(self, table: sa.Table, added: Ticket, eager: Eager | None) -> None:
        self._tickets.setdefault((table, added.app), []).append(added)
        self._eager = self._eager if eager is None else eager

    def send(self, connection: sa.Connection, do_commit: Callable[[Any], None]) -> None:
        wait = _wait_in_loop if connection.dialect.is_async else commit.wait_in_thread
        runs: Eager = []
        for (table, app), tickets in self._tickets.items():
            database = JustCommitted(connection, table, do_commit)
            try:
                runs += commit.take_eager(Rows(database), tickets)
                commit.send(Rows(database), app, [each for each in tickets if not each.run], wait)
            finally:
                database.end()
        if self._eager is not None:  # A session cannot be used until it has finished its commit.
            self._eager += runs
        else:
            _run_eagerly(runs, connection.dialect.is_async)


def _watch_commits(dialect: sa.Dialect) -> None:
    """A connection has no event for after a commit, and a session's also fires when nothing is durable."""
    if vars(dialect).setdefault("shim_do_commit", do_commit := dialect.do_commit) is not do_commit:
        return

    def commit_and_send(dbapi_connection: Any) -> None:
        added: Added | None = getattr(dbapi_connection, "info", {}).pop(_ADDED, None)
        do_commit(dbapi_connection)
        if added and (connection := added.connection()):
            added.send(connection, do_commit)

    vars(dialect)["do_commit"] = commit_and_send


def _wait_in_loop(sending: Future[Any], seconds: float) -> None:
    await_only(asyncio.wait([asyncio.wrap_future(sending)], timeout=seconds))


def eager_calls_of(session: orm.Session, is_async: bool) -> Eager:
    if _EAGER not in session.info:
        runs: Eager = session.info.setdefault(_EAGER, [])

        def run(_session: orm.Session, transaction: orm.SessionTransaction) -> None:
            if transaction.parent is None and runs:
                due, runs[:] = list(runs), []
                _run_eagerly(due, is_async)

        event.listen(session, "after_transaction_end", run)
    found: Eager = session.info[_EAGER]
    return found


def _run_eagerly(runs: Eager, is_async: bool) -> None:
    for run in runs:
        if is_async:
            await_only(asyncio.to_thread(run))
        else:
            run()


class Unwritten:
    """An async connection's calls, which `add` cannot wait to write. A savepoint or commit does."""

    def __init__(self, connection: sa.Connection) -> None:
        self.writes: list[Callable[[], None]] = []
        for name in ("savepoint", "release_savepoint"):
            event.listen(connection, name, self._write)
        event.listen(connection, "commit", self._write_before_commit)
        for name in ("rollback", "rollback_savepoint"):
            event.listen(connection, name, lambda *_: self.writes.clear())

    @classmethod
    def of(cls, connection: sa.Connection) -> "Unwritten":
        if not connection.in_transaction():  # A commit would otherwise do nothing.
            connection.begin()
        if _UNWRITTEN not in vars(connection):
            vars(connection)[_UNWRITTEN] = cls(connection)
        found: Unwritten = vars(connection)[_UNWRITTEN]
        return found

    def _write(self, *_: object) -> None:
        writes, self.writes = self.writes, []
        for write in writes:
            write()

    def _write_before_commit(self, connection: sa.Connection) -> None:
        try:
            self._write()
        except BaseException:  # SQLAlchemy takes a commit that raises to have ended the transaction.
            connection.invalidate()
            raise
