"""The table in each of a project's databases, and the connections on which its rows are read and deleted."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections, router
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model
from django.db.utils import load_backend

from shim.contrib.outbox.rows import TABLE, Rows
from shim.core.interface.queue import App

_IS_REPLICA = {"postgresql": "SELECT pg_is_in_recovery()", "mysql": "SELECT @@read_only"}


def model() -> type[Model]:
    return apps.get_model("shim_outbox", "Row")


def is_swept(alias: str) -> bool:
    """A router's answer for the default database may vary, as django-tenants' does with the schema."""
    return alias == DEFAULT_DB_ALIAS or router.allow_migrate_model(alias, model())


def in_every_database(app: App) -> list["SweptTable"]:
    """Any app of the project may have written to any of them."""
    if not apps.is_installed("shim.contrib.django_outbox"):
        return []
    settings = connections.settings
    aliases = [alias for alias in settings if not settings[alias]["ENGINE"].endswith(".dummy")]
    return [SweptTable(each) for each in aliases if is_swept(each)]


class Database:
    """Django's connections commit each statement by themselves."""

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self._connection = connection
        self.table = connection.ops.quote_name(TABLE)

    def read(self, sql: str, parameters: Mapping[str, Any]) -> Sequence[Sequence[Any]]:
        with self._connection.cursor() as cursor:
            cursor.execute(*_by_position(sql, parameters))
            found: Sequence[Sequence[Any]] = cursor.fetchall()
        return found

    def write(self, sql: str, parameters: Sequence[Mapping[str, Any]]) -> None:
        with self._connection.cursor() as cursor:
            # One commit for a page of rows saves a wait for the disk on each.
            is_page = len(parameters) > 1 and not self._connection.in_atomic_block
            if is_page:
                cursor.execute("BEGIN")
            try:
                for each in parameters:
                    cursor.execute(*_by_position(sql, each))
            finally:
                if is_page:
                    cursor.execute("COMMIT")


def _by_position(sql: str, parameters: Mapping[str, Any]) -> tuple[str, list[Any]]:
    return re.sub(r":\w+", "%s", sql), [parameters[name] for name in re.findall(r":(\w+)", sql)]


class SweptTable:
    def __init__(self, alias: str) -> None:
        self._alias, self._settings = alias, connections.settings[alias]
        self.is_local = "sqlite" in self._settings["ENGINE"] or "spatialite" in self._settings["ENGINE"]
        host, port, name = (self._settings[key] for key in ("HOST", "PORT", "NAME"))
        self.label = f"{alias} ({host}{f':{port}' if port else ''}{'/' if host else ''}{name})"

    @contextmanager
    def open(self) -> Iterator[Rows | None]:
        # A pool may have crossed a fork, which its threads do not.
        options = {name: value for name, value in self._settings["OPTIONS"].items() if name != "pool"}
        if options.get("isolation_level") == "read uncommitted":
            options["isolation_level"] = "read committed"
        settings = {**self._settings, "OPTIONS": options, "AUTOCOMMIT": True}
        connection = load_backend(settings["ENGINE"]).DatabaseWrapper(settings, self._alias)
        try:
            yield Rows(Database(connection)) if self._holds_rows(connection) else None
        finally:
            connection.close()

    def _holds_rows(self, connection: Any) -> bool:
        """A project may also list replicas, and databases that it does not migrate."""
        if self.is_local and connection.is_in_memory_db():
            return False
        if self._alias == DEFAULT_DB_ALIAS and router.allow_migrate_model(self._alias, model()):
            return True  # A missing table is then an error to report.
        if (sql := _IS_REPLICA.get(connection.vendor)) and Database(connection).read(sql, {})[0][0]:
            return False
        return TABLE in connection.introspection.table_names()
