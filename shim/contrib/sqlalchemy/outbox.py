"""`Outbox`: writes a call's row through a session or a connection."""

from collections.abc import Callable, Generator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, overload

import sqlalchemy as sa
from sqlalchemy import event, orm

from shim.contrib.outbox import registry, ticket
from shim.contrib.outbox.rows import TABLE
from shim.contrib.outbox.ticket import Ticket
from shim.contrib.sqlalchemy.table import SweptTable, declare
from shim.contrib.sqlalchemy.transaction import Added, Eager, Unwritten, eager_calls_of
from shim.core.errors import ConfigError
from shim.core.interface.queue import App, Call, Job

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, AsyncSession, async_scoped_session

    Transaction = (
        orm.Session
        | orm.scoped_session[Any]
        | sa.Connection
        | AsyncSession
        | async_scoped_session[Any]
        | AsyncConnection
    )

R = TypeVar("R")


class Outbox:
    """The workers of `app` sweep it, if they import the module that makes it."""

    def __init__(
        self,
        app: Any,
        engine: "sa.Engine | AsyncEngine",
        *,
        metadata: sa.MetaData | None = None,
        name: str = TABLE,
    ) -> None:
        if not isinstance(app, App) and not hasattr(type(app), "native"):
            raise ConfigError(f"Outbox takes a shim App, or a Celery from shim.compat, not {app!r}.")
        blocking = getattr(engine, "sync_engine", engine)
        if not isinstance(blocking, sa.Engine):
            raise ConfigError(f"Outbox takes an Engine or an AsyncEngine, not a {type(engine).__name__}.")
        if blocking.dialect.name not in ("postgresql", "mysql", "mariadb", "sqlite"):
            raise ConfigError(f"The outbox needs PostgreSQL, MySQL or SQLite, not {blocking.dialect.name}.")
        self._app, self._engine = app, blocking
        self.table = declare(sa.MetaData() if metadata is None else metadata, name)
        self._swept = SweptTable(blocking, self.table)
        registry.register(lambda native: [self._swept] if ticket.is_beneath(native, app) else [])

    def create_table(self) -> "_Done":
        """Create the table if it is missing. It blocks, on an async engine too."""
        self._swept.create()
        return _Done()

    @overload
    def add(self, session: "Transaction", call: Call[R]) -> Job[R]: ...
    @overload
    def add(self, session: "Transaction", call: Mapping[str, Any]) -> Job[Any]: ...
    def add(self, session: Any, call: Any) -> Job[Any]:
        """Send a call, workflow or Celery signature if the session's or connection's transaction commits."""
        if isinstance(
            getattr(session, "registry", None), sa.util.ScopedRegistry | sa.util.ThreadLocalRegistry
        ):
            session = session()
        blocking = (
            getattr(session, "sync_session", None) or getattr(session, "sync_connection", None) or session
        )
        if not isinstance(blocking, orm.Session | sa.Connection):
            raise ConfigError(f"add takes a session or an open connection, not a {type(session).__name__}.")
        added = ticket.for_call(ticket.native_of(self._app), call, self._swept)
        assert added.job
        if added.row is None:
            return added.job
        if isinstance(blocking, orm.Session):
            self._add_to_session(blocking, added, may_block=blocking is session)
        elif blocking is session:
            self._write(blocking, added)
        else:
            Unwritten.of(blocking).writes.append(lambda: self._write(blocking, added))
        return added.job

    def _add_to_session(self, session: orm.Session, added: Ticket, may_block: bool) -> None:
        eager = eager_calls_of(session, not may_block) if added.run else None
        binds = getattr(session, "binds", {})  # It is public from SQLAlchemy 2.1.
        if self.table not in binds and self._engine in binds.values():
            session.bind_table(self.table, self._engine)
        if may_block:
            self._write(session.connection(bind_arguments={"clause": self.table.insert()}), added, eager)
        else:  # The session writes it with its other new objects, and drops it with them at a rollback.
            session.add(self._record_class(added, eager))

    def _write(self, connection: sa.Connection, added: Ticket, eager: Eager | None = None) -> None:
        assert added.row
        connection.execute(self.table.insert(), added.row._asdict())
        Added.of(connection).note(self.table, added, eager)

    @cached_property
    def _record_class(self) -> Callable[[Ticket, Eager | None], object]:
        class OutboxRow:
            def __init__(self, added: Ticket, eager: Eager | None) -> None:
                assert added.row
                self.shim_ticket = added, eager
                for column, value in added.row._asdict().items():
                    setattr(self, column, value)

        def note(_mapper: object, connection: sa.Connection, record: OutboxRow) -> None:
            Added.of(connection).note(self.table, *record.shim_ticket)

        orm.registry().map_imperatively(OutboxRow, self.table)
        event.listen(OutboxRow, "after_insert", note)
        return OutboxRow


class _Done:
    """Beside an async engine it is natural to await `create_table`, though there is no need."""

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()
