"""Engines and sessions that are safe across forks, and the tables' creation."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session
from sqlalchemy.schema import CreateColumn

from shim.compat.backends.database.models import Task, TaskSet


class SessionManager:
    def __init__(
        self,
        engine_callback: Callable[[sa.Engine], object] | None = None,
        models: Iterable[Any] = (Task, TaskSet),
    ) -> None:
        self.engine_callback = engine_callback
        self.models = models
        self.prepared = False
        # A parent's engines stay here unused: dropping them would close connections that it still holds.
        self._engines: dict[tuple[int, str], sa.Engine] = {}

    def get_engine(self, dburi: str, **options: Any) -> sa.Engine:
        key = os.getpid(), dburi
        if key not in self._engines:
            engine = sa.create_engine(dburi, **{k: v for k, v in options.items() if v is not None})
            if self.engine_callback:
                self.engine_callback(engine)
            self._engines[key] = engine
        return self._engines[key]

    def session_factory(self, dburi: str, short_lived_sessions: bool = False, **options: Any) -> Session:
        if short_lived_sessions:
            options = {name: value for name, value in options.items() if not _sizes_a_pool(name)}
            options["poolclass"] = sa.NullPool
        engine = self.get_engine(dburi, **options)
        self.prepare_models(engine)
        return Session(engine)

    def prepare_models(self, engine: sa.Engine) -> None:
        """Create the tables, and add the columns that an older Celery's tables lack."""
        if self.prepared:
            return
        # Another process may be making the same change. Each race that we lose leaves less to do.
        for tries_left in reversed(range(10)):
            try:
                for model in self.models:
                    _bring_up_to_date(engine, model)
            except sa.exc.DatabaseError:
                if not tries_left:
                    raise
            else:
                break
        self.prepared = True


def _sizes_a_pool(option: str) -> bool:
    return option in ("pool_size", "pool_timeout", "pool_use_lifo", "max_overflow")


def _bring_up_to_date(engine: sa.Engine, model: Any) -> None:
    table = model.__table__
    with engine.begin() as connection:
        table.create(connection, checkfirst=True)
        present = {column["name"] for column in sa.inspect(connection).get_columns(table.name, table.schema)}
        name = engine.dialect.identifier_preparer.format_table(table)
        for column in sa.inspect(model).columns:
            if column.name not in present:
                connection.exec_driver_sql(f"ALTER TABLE {name} ADD {CreateColumn(column).compile(engine)}")
