"""Celery's two tables, and the classes that map them."""

from functools import cache
from typing import Any, ClassVar, NamedTuple

import sqlalchemy as sa
from sqlalchemy.orm import registry

_EXTENDED = ("name", "args", "kwargs", "worker", "retries", "queue", "stamps")


class _Row:
    __table__: ClassVar[sa.Table]

    def to_dict(self) -> dict[str, Any]:
        names = sa.inspect(type(self), raiseerr=True).columns.keys()
        return {name: getattr(self, name) for name in names if name != "id"}


class _TaskRow(_Row):
    def __init__(self, task_id: str) -> None:
        self.task_id = task_id


class _GroupRow(_Row):
    def __init__(self, taskset_id: str, result: bytes) -> None:
        self.taskset_id = taskset_id
        self.result = result


class Models(NamedTuple):
    task: Any
    extended_task: Any
    group: Any


def _table(name: str, schema: str | None, kind: str, *columns: sa.Column[Any]) -> sa.Table:
    numbering = sa.Sequence(f"{kind}_id_sequence", schema=schema)
    return sa.Table(
        name,
        sa.MetaData(),
        sa.Column("id", sa.Integer().with_variant(sa.BigInteger, "mssql"), numbering, primary_key=True),
        sa.Column(f"{kind}_id", sa.String(155), unique=True),
        sa.Column("result", sa.LargeBinary),
        sa.Column("date_done", sa.DateTime, index=True),
        *columns,
        schema=schema,
        sqlite_autoincrement=True,
    )


def _mapped(name: str, base: type, table: sa.Table, without: tuple[str, ...] = ()) -> type:
    cls = type(name, (base,), {"__table__": table, "__tablename__": table.name, "__module__": __name__})
    registry().map_imperatively(cls, table, exclude_properties=without)
    return cls


@cache
def models(task_table: str | None, task_schema: str | None, table: str | None, schema: str | None) -> Models:
    """The classes for the task table, and for the group table, under these names and schemas."""
    tasks = _table(
        task_table or "celery_taskmeta",
        task_schema,
        "task",
        sa.Column("status", sa.String(50), default="PENDING"),
        sa.Column("traceback", sa.Text),
        sa.Column("retries", sa.Integer),
        *(sa.Column(name, sa.String(155)) for name in ("name", "worker", "queue")),
        *(sa.Column(name, sa.LargeBinary) for name in ("children", "args", "kwargs", "stamps")),
    )
    return Models(
        _mapped("Task", _TaskRow, tasks, without=_EXTENDED),
        _mapped("TaskExtended", _TaskRow, tasks),
        _mapped("TaskSet", _GroupRow, _table(table or "celery_tasksetmeta", schema, "taskset")),
    )


Task, TaskExtended, TaskSet = models(None, None, None, None)
