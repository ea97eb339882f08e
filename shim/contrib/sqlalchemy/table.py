"""The table, and the connections on which the outbox reads and deletes its rows."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.util import greenlet_spawn

from shim.contrib.outbox.rows import Rows

R = TypeVar("R")


def declare(metadata: sa.MetaData, name: str) -> sa.Table:
    """Two apps may share a table."""
    if (known := metadata.tables.get(f"{metadata.schema}.{name}" if metadata.schema else name)) is not None:
        return known
    return sa.Table(
        name,
        metadata,
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("token", sa.String(32), nullable=False, unique=True),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("job_id", sa.Text, nullable=False),
        sa.Column("line", sa.String(32), index=True),
        sa.Column("created_ms", sa.BigInteger, nullable=False),
        sa.Column("payload", sa.Text().with_variant(mysql.LONGTEXT(), "mysql", "mariadb"), nullable=False),
        sa.Column("reason", sa.Text),
        sqlite_autoincrement=True,  # SQLite would otherwise give a deleted row's id to the next.
    )


class _Database:
    def __init__(self, connection: sa.Connection, table: sa.Table) -> None:
        self._connection = connection
        quote, schema = connection.dialect.identifier_preparer, connection.schema_for_object(table)
        self.table = (f"{quote.quote_schema(schema)}." if schema else "") + quote.quote(table.name)


class JustCommitted(_Database):
    """The application's connection, between the database's commit and SQLAlchemy's return from it."""

    def __init__(self, connection: sa.Connection, table: sa.Table, do_commit: Callable[[Any], None]) -> None:
        super().__init__(connection, table)
        self._do_commit, self._is_open = do_commit, False

    def read(self, sql: str, parameters: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        self._is_open = True
        return self._connection.execute(sa.text(sql), parameters).all()

    def write(self, sql: str, parameters: Sequence[Mapping[str, object]]) -> None:
        self._is_open = True
        self._connection.execute(sa.text(sql), parameters)
        self._do_commit(self._connection.connection)
        self._is_open = False

    def end(self) -> None:
        if self._is_open and not self._connection.invalidated:
            try:
                self._connection.dialect.do_rollback(self._connection.connection)
            except Exception:
                self._connection.invalidate()


class _Private(_Database):
    """A connection of the outbox's own. `call` runs a function that uses it."""

    def __init__(self, connection: sa.Connection, table: sa.Table, call: Callable[..., Any]) -> None:
        super().__init__(connection, table)
        self._call = call

    def read(self, sql: str, parameters: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        found: Sequence[Sequence[Any]] = self._call(self._run, sql, parameters)
        return found

    def write(self, sql: str, parameters: Sequence[Mapping[str, object]]) -> None:
        self._call(self._run, sql, parameters)

    def _run(self, sql: str, parameters: Any) -> Sequence[Sequence[Any]]:
        with self._connection.begin():
            result = self._connection.execute(sa.text(sql), parameters)
            return result.all() if result.returns_rows else ()


class SweptTable:
    def __init__(self, engine: sa.Engine, table: sa.Table) -> None:
        self._engine, self._table, url = engine, table, engine.url
        self.is_local = engine.dialect.name == "sqlite"
        self._is_in_memory = self.is_local and (
            ":memory:" in (url.database or ":memory:") or url.query.get("mode") == "memory"
        )
        place = sa.URL.create(url.get_backend_name(), host=url.host, port=url.port, database=url.database)
        self.label = f"{place} ({table.fullname})"

    @contextmanager
    def open(self) -> Iterator[Rows | None]:
        if self._is_in_memory:  # Its one connection would show rows that have not committed.
            yield None
            return
        with self._connect() as (connection, call):
            if not self.is_local:
                call(connection.execution_options, isolation_level="READ COMMITTED")
            yield Rows(_Private(connection, self._table, call))

    def create(self) -> None:
        with self._connect() as (connection, call):
            call(self._create, connection)

    def _create(self, connection: sa.Connection) -> None:
        # Another process may be creating it too, and a second look then finds it.
        with suppress(sa.exc.DBAPIError), connection.begin():
            return self._table.create(connection, checkfirst=True)
        with connection.begin():
            self._table.create(connection, checkfirst=True)

    @contextmanager
    def _connect(self) -> Iterator[tuple[sa.Connection, Callable[..., Any]]]:
        """The application's pool may have crossed a fork, or belong to another event loop."""
        engine = self._engine
        with ExitStack() as stack:
            runner = stack.enter_context(_LoopThread()) if engine.dialect.is_async else None

            def call(function: Callable[..., R], *args: Any, **kwargs: Any) -> R:
                return runner.call(function, *args, **kwargs) if runner else function(*args, **kwargs)

            pool = engine.pool if self._is_in_memory else engine.pool.recreate()
            if pool is not engine.pool:
                stack.callback(call, pool.dispose)
            connection = call(lambda: sa.Connection(engine, pool.connect()))
            stack.callback(call, connection.close)
            yield connection, call


class _LoopThread:
    """Runs blocking code on an async driver, from any thread."""

    def __enter__(self) -> "_LoopThread":
        self._runner, self._thread = asyncio.Runner(), ThreadPoolExecutor(1, "shim-outbox-loop")
        return self

    def call(self, function: Callable[..., R], *args: Any, **kwargs: Any) -> R:
        return self._thread.submit(self._runner.run, greenlet_spawn(function, *args, **kwargs)).result()

    def __exit__(self, *_: object) -> None:
        with self._thread:
            self._thread.submit(self._runner.close).result()
