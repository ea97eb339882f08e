"""The outbox's table, in the SQL that PostgreSQL, MySQL and SQLite share."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

TABLE = "shim_outbox"
ANY_LINE = "*"
"""The line of a call that may belong to several, or to one that its sender could not work out."""

_MOST_PARAMETERS = 500
_LONGEST_REASON = 1000


class NewRow(NamedTuple):
    token: str
    """It names the mark in Redis that makes a second send harmless."""
    app: str
    """The queue that it is for."""
    task: str
    job_id: str
    line: str | None
    """The rows of one line are sent in order. A call that keeps no order has none."""
    created_ms: int
    payload: str


class Row(NamedTuple):
    id: int
    token: str
    app: str
    task: str
    job_id: str
    line: str | None
    created_ms: int
    reason: str | None
    """Why it was set aside."""
    payload: str = ""


class Count(NamedTuple):
    app: str
    waiting: int
    set_aside: int
    oldest_ms: int | None
    """When the oldest row that waits was added."""


class Database(Protocol):
    """A connection that is in none of the application's transactions."""

    @property
    def table(self) -> str:
        """The table's name, quoted."""

    def read(self, sql: str, parameters: Mapping[str, object]) -> Sequence[Sequence[Any]]:
        """Parameters are written `:name`."""

    def write(self, sql: str, parameters: Sequence[Mapping[str, object]]) -> None:
        """Run the statement for each set of parameters, and commit."""


class Table(Protocol):
    """An outbox in one database."""

    @property
    def label(self) -> str:
        """Where it is, without a password."""

    @property
    def is_local(self) -> bool:
        """Whether the database is a file, whose name says nothing to another machine."""

    def open(self) -> AbstractContextManager["Rows | None"]:
        """A new connection, outside the application's pool. It is None if there is nothing to sweep."""


_BRIEF = ", ".join(Row._fields[:-1])


class Rows:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._table = database.table

    def with_tokens(self, tokens: Sequence[str]) -> list[Row]:
        found = []
        for start in range(0, len(tokens), _MOST_PARAMETERS):
            among, given = _among("token", tokens[start : start + _MOST_PARAMETERS])
            found += self._select(among, given)
        return sorted(found)

    def newest_id(self) -> int:
        return int(self._database.read(f"SELECT MAX(id) FROM {self._table}", {})[0][0] or 0)

    def waiting(self, apps: Collection[str], after: int, up_to: int, limit: int) -> list[Row]:
        among, given = _among("app", apps)
        where = f"{among} AND reason IS NULL AND id > {after:d} AND id <= {up_to:d}"
        return self._select(f"{where} ORDER BY id LIMIT {limit:d}", given)

    def in_lines(self, apps: Collection[str], lines: Collection[str], up_to: int, limit: int) -> list[Row]:
        """The oldest rows that a row of one of these lines must not overtake. With no `apps`, any app's."""
        is_any = ANY_LINE in lines or len(lines) > _MOST_PARAMETERS
        where, given = ("line IS NOT NULL", {}) if is_any else _among("line", {*lines, ANY_LINE})
        if apps:
            among, more = _among("app", apps)
            where, given = f"{where} AND {among}", given | more
        return self._select(
            f"{where} AND reason IS NULL AND id <= {up_to:d} ORDER BY id LIMIT {limit:d}", given
        )

    def listed(self) -> list[Row]:
        """Every row, without its payload."""
        found = self._database.read(f"SELECT {_BRIEF} FROM {self._table} ORDER BY id", {})
        return [Row(*each) for each in found]

    def counts(self) -> list[Count]:
        oldest = "MIN(CASE WHEN reason IS NULL THEN created_ms END)"
        sql = f"SELECT app, COUNT(*) - COUNT(reason), COUNT(reason), {oldest} FROM {self._table} GROUP BY app"
        return [Count(*each) for each in self._database.read(sql, {})]

    def delete_sent(self, rows: Sequence[Row]) -> None:
        """A row that another sender has set aside meanwhile was not sent whole, so it stays."""
        self._change(f"DELETE FROM {self._table} WHERE id = :id AND reason IS NULL", rows)

    def discard(self, rows: Sequence[Row]) -> None:
        self._change(f"DELETE FROM {self._table} WHERE id = :id", rows)

    def retry(self, rows: Sequence[Row]) -> None:
        self._change(f"UPDATE {self._table} SET reason = NULL WHERE id = :id", rows)

    def set_aside(self, row: Row, reason: str) -> None:
        storable = reason if reason.isprintable() else ascii(reason)[1:-1]
        sql = f"UPDATE {self._table} SET reason = :reason WHERE id = :id"
        self._database.write(sql, [{"id": row.id, "reason": storable[:_LONGEST_REASON]}])

    def _select(self, where: str, parameters: Mapping[str, object]) -> list[Row]:
        found = self._database.read(f"SELECT {_BRIEF}, payload FROM {self._table} WHERE {where}", parameters)
        return [Row._make(each) for each in found]

    def _change(self, sql: str, rows: Sequence[Row]) -> None:
        """Given a list of ids, MySQL may scan the table, and so wait for the application's transactions."""
        if rows:
            self._database.write(sql, [{"id": row.id} for row in rows])


def describe(error: Exception) -> str:
    """A database library's further lines quote the statement."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def _among(column: str, values: Collection[str]) -> tuple[str, dict[str, object]]:
    given: dict[str, object] = {f"{column}{number}": value for number, value in enumerate(values)}
    return f"{column} IN ({', '.join(f':{name}' for name in given)})", given
