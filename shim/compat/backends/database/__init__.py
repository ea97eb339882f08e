"""`db+<SQLAlchemy URL>`: results in the same two tables as Celery's."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from kombu.exceptions import EncodeError
from kombu.utils.encoding import ensure_bytes
from kombu.utils.imports import symbol_by_name
from sqlalchemy.orm import Session, defer, undefer

from shim.compat import states
from shim.compat.backends._base.meta import GroupMeta, TaskMeta
from shim.compat.backends.base import Backend
from shim.compat.backends.database.models import OPTIONAL_COLUMNS, Task, TaskExtended, TaskSet, models
from shim.compat.backends.database.session import PASSING_ERRORS, SessionManager, retry, session_cleanup
from shim.compat.exceptions import ImproperlyConfigured
from shim.compat.result import GroupResult

if TYPE_CHECKING:
    from shim.compat._tasks.context import Context
    from shim.compat.app.base import Celery

__all__ = ["DatabaseBackend", "SessionManager", "Task", "TaskExtended", "TaskSet", "retry", "session_cleanup"]

_ENCODED = ("children", "args", "kwargs", "stamps")


class DatabaseBackend(Backend):
    task_cls: Any = Task
    taskset_cls: Any = TaskSet
    thread_safe = True

    def __init__(
        self,
        dburi: str | None = None,
        engine_options: dict[str, Any] | None = None,
        url: str | None = None,
        *,
        app: Celery,
        **kwargs: Any,
    ) -> None:
        conf = app.conf
        self.dburi = url or dburi or conf.database_url
        if not self.dburi:
            raise ImproperlyConfigured(
                "Give the database's URL, as in result_backend='db+sqlite:///results.db'."
            )
        super().__init__(
            app=app, url=self.dburi, expires_type=lambda seconds: timedelta(seconds=seconds), **kwargs
        )
        self.engine_options = {**(conf.database_engine_options or {}), **(engine_options or {})}
        self.short_lived_sessions = conf.database_short_lived_sessions
        # Two writers can race to insert one id, so this backend retries unless it is told not to.
        if self.always_retry is None or not conf.value_set_for("result_backend_always_retry"):
            self.always_retry = True
        if self.max_retries is None or not conf.value_set_for("result_backend_max_retries"):
            self.max_retries = 3

        ours = models(lambda: self, conf.database_table_names or {}, conf.database_table_schemas or {})
        if self.task_cls is Task:
            self.task_cls = ours.extended_task if self.extended_result else ours.task
        if self.taskset_cls is TaskSet:
            self.taskset_cls = ours.group
        callback = symbol_by_name(conf.database_engine_callback)
        self.session_manager = SessionManager(callback, (self.task_cls, self.taskset_cls))
        self._optional_columns: frozenset[str] | None = None
        if conf.database_create_tables_at_setup:
            self.ResultSession().close()

    @property
    def extended_result(self) -> bool:
        return bool(self.app.conf.result_extended)

    def ResultSession(self, session_manager: SessionManager | None = None) -> Session:
        manager = session_manager or self.session_manager
        return manager.session_factory(self.dburi, self.short_lived_sessions, **self.engine_options)

    def exception_safe_to_retry(self, exc: Exception) -> bool:
        return isinstance(exc, PASSING_ERRORS)

    def _store_result(
        self,
        task_id: str,
        result: object,
        state: str,
        traceback: str | None = None,
        request: Context | None = None,
        **kwargs: Any,
    ) -> None:
        try:
            with self.ResultSession() as session, session.begin():
                rows = self._task_rows(session, task_id).options(defer(self.task_cls.result))
                row = rows.with_for_update().first() or self.task_cls(task_id)
                # Celery 5.6 lets a later run or a hook replace a success here, and applications rely on it.
                if not (row.status == states.SUCCESS and state == states.REVOKED):
                    self._update_result(row, result, state, traceback=traceback, request=request)
                    session.add(row)
        except sa.exc.StatementError as error:
            if isinstance(error.orig, EncodeError):  # SQLAlchemy wraps what a column's type raises.
                raise error.orig from None
            raise

    def _update_result(
        self,
        task: Any,
        result: object,
        state: str,
        traceback: str | None = None,
        request: Context | None = None,
    ) -> None:
        meta = dict(self._get_result_meta(result, state, traceback, request, format_date=False))
        meta["date_done"] = _now() if meta["date_done"] else None
        meta["children"] = meta["children"] or None
        if request and "stamped_headers" in meta:
            meta["stamps"] = {"stamped_headers": request.stamped_headers, "stamps": request.stamps}
        columns = sa.inspect(type(task)).column_attrs.keys()
        absent = OPTIONAL_COLUMNS.difference(self._optional_columns or ())
        for name in (meta.keys() & columns) - absent - {"id", "task_id"}:
            value = meta[name]
            if name in _ENCODED and value is not None:
                value = ensure_bytes(self.encode(value))
            setattr(task, name, value)

    def _get_task_meta_for(self, task_id: str) -> TaskMeta:
        with self.ResultSession() as session:
            meta = (self._task_rows(session, task_id).first() or self.task_cls(task_id)).to_dict()
        meta["status"] = meta["status"] or states.PENDING
        meta |= {name: self.decode(meta[name]) for name in _ENCODED if name in meta}
        if stamps := meta.pop("stamps", None):
            meta = {**stamps["stamps"], "stamped_headers": stamps["stamped_headers"], **meta}
        return self.meta_from_decoded({"children": None, **meta})

    def task_result_exists(self, task_id: str) -> bool:
        with self.ResultSession() as session:
            return bool(self._task_rows(session, task_id).count())

    def _forget(self, task_id: str) -> None:
        with self.ResultSession() as session, session.begin():
            self._task_rows(session, task_id).delete()

    def _save_group(self, group_id: str, result: GroupResult) -> GroupResult:
        row = self.taskset_cls(group_id, result)
        row.date_done = _now()
        with self.ResultSession() as session, session.begin():
            self._group_rows(session, group_id).delete()
            session.add(row)
        return result

    def _restore_group(self, group_id: str) -> GroupMeta | None:
        with self.ResultSession() as session:
            row = self._group_rows(session, group_id).first()
        meta: GroupMeta | None = row and row.to_dict()
        return meta

    def _delete_group(self, group_id: str) -> None:
        with self.ResultSession() as session, session.begin():
            self._group_rows(session, group_id).delete()

    def cleanup(self) -> None:
        if self.expires:
            with self.ResultSession() as session, session.begin():
                for model in (self.task_cls, self.taskset_cls):
                    session.execute(sa.delete(model).where(model.date_done < _now() - self.expires))

    def _task_rows(self, session: Session, task_id: str) -> Any:
        if self._optional_columns is None:
            self._optional_columns = self._inspect_table(session)
        optional = (undefer(getattr(self.task_cls, name)) for name in self._optional_columns)
        return session.query(self.task_cls).options(*optional).filter_by(task_id=str(task_id))

    def _inspect_table(self, session: Session) -> frozenset[str]:
        """The optional columns that both the table and its model have."""
        table, mapped = self.task_cls.__table__, set(sa.inspect(self.task_cls).columns)
        found = sa.inspect(session.connection()).get_columns(table.name, table.schema)
        present, wanted = {column["name"] for column in found}, {column.name for column in mapped}
        if missing := sorted(wanted - present - OPTIONAL_COLUMNS):
            raise ImproperlyConfigured(
                f"The table {table.name} lacks the columns {', '.join(missing)}, and shim alters no table. "
                "Add them, or unset result_extended if they are its columns."
            )
        return OPTIONAL_COLUMNS & wanted & present

    def _group_rows(self, session: Session, group_id: str) -> Any:
        return session.query(self.taskset_cls).filter_by(taskset_id=str(group_id))


def _now() -> datetime:
    """UTC without a zone: the column has none, and a database would shift an aware time into its own."""
    return datetime.now(UTC).replace(tzinfo=None)
