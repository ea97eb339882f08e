"""`db+<SQLAlchemy URL>`: results in the same two tables as Celery's."""

from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from kombu.utils.encoding import ensure_bytes
from kombu.utils.imports import symbol_by_name
from sqlalchemy.orm import Session
from sqlalchemy.orm.exc import StaleDataError

from shim.compat import states
from shim.compat.backends import pickles
from shim.compat.backends.base import Backend
from shim.compat.backends.database.models import Task, TaskExtended, TaskSet, models
from shim.compat.backends.database.session import SessionManager
from shim.compat.backends.records import Meta
from shim.compat.exceptions import ImproperlyConfigured
from shim.compat.result import GroupResult, result_from_tuple

__all__ = ["DatabaseBackend", "SessionManager", "Task", "TaskExtended", "TaskSet"]

_ENCODED = ("result", "children", "args", "kwargs", "stamps")
_PICKLE_HEADERS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


class DatabaseBackend(Backend):
    task_cls: Any = Task
    taskset_cls: Any = TaskSet
    thread_safe = True

    def __init__(
        self,
        dburi: str | None = None,
        engine_options: dict[str, Any] | None = None,
        url: str | None = None,
        **kwargs: Any,
    ) -> None:
        conf = kwargs["app"].conf
        self.dburi = url or dburi or conf.database_url
        if not self.dburi:
            raise ImproperlyConfigured(
                "Give the database's URL, as in result_backend='db+sqlite:///results.db'."
            )
        super().__init__(url=self.dburi, expires_type=lambda seconds: timedelta(seconds=seconds), **kwargs)
        self.engine_options = {**(conf.database_engine_options or {}), **(engine_options or {})}
        self.short_lived_sessions = conf.database_short_lived_sessions
        # Two writers can race to insert one id, so this backend retries unless it is told not to.
        if self.always_retry is None or not conf.value_set_for("result_backend_always_retry"):
            self.always_retry = True
        if self.max_retries is None or not conf.value_set_for("result_backend_max_retries"):
            self.max_retries = 3

        names, schemas = conf.database_table_names or {}, conf.database_table_schemas or {}
        ours = models(names.get("task"), schemas.get("task"), names.get("group"), schemas.get("group"))
        if self.task_cls is Task:
            self.task_cls = ours.extended_task if self.extended_result else ours.task
        if self.taskset_cls is TaskSet:
            self.taskset_cls = ours.group
        callback = symbol_by_name(conf.database_engine_callback)
        self.session_manager = SessionManager(callback, (self.task_cls, self.taskset_cls))
        if conf.database_create_tables_at_setup:
            self.ResultSession().close()

    @property
    def extended_result(self) -> bool:
        return bool(self.app.conf.result_extended)

    def ResultSession(self, session_manager: SessionManager | None = None) -> Session:
        manager = session_manager or self.session_manager
        return manager.session_factory(self.dburi, self.short_lived_sessions, **self.engine_options)

    def exception_safe_to_retry(self, exc: Exception) -> bool:
        return isinstance(exc, sa.exc.DatabaseError | sa.exc.InterfaceError | StaleDataError)

    def _store_result(
        self,
        task_id: str,
        result: Any,
        state: str,
        traceback: str | None = None,
        request: Any = None,
        **kwargs: Any,
    ) -> None:
        with self.ResultSession() as session, session.begin():
            row = self._task_rows(session, task_id).with_for_update().first() or self.task_cls(task_id)
            if row.status != states.SUCCESS:
                self._update_result(row, result, state, traceback=traceback, request=request)
                session.add(row)

    def _update_result(
        self, task: Any, result: Any, state: str, traceback: str | None = None, request: Any = None
    ) -> None:
        meta = self._get_result_meta(result, state, traceback, request, format_date=False)
        meta["date_done"] = _now() if meta["date_done"] else None
        meta["children"] = meta["children"] or None
        if "stamped_headers" in meta:
            meta["stamps"] = {"stamped_headers": request.stamped_headers, "stamps": request.stamps}
        for name in task.to_dict().keys() & meta.keys() - {"task_id"}:
            value = meta[name]
            if name == "result" or (name in _ENCODED and value is not None):
                value = ensure_bytes(self.encode(value))
            setattr(task, name, value)

    def _get_task_meta_for(self, task_id: str) -> Meta:
        with self.ResultSession() as session:
            meta: Meta = (self._task_rows(session, task_id).first() or self.task_cls(task_id)).to_dict()
        meta["status"] = meta["status"] or states.PENDING
        meta |= {name: self._decode_column(meta[name]) for name in _ENCODED if name in meta}
        if stamps := meta.pop("stamps", None):
            meta = {**stamps["stamps"], "stamped_headers": stamps["stamped_headers"], **meta}
        return self.meta_from_decoded(meta)

    def _decode_column(self, stored: bytes | None) -> Any:
        # Before 5.7, Celery pickled this column whatever the serializer was.
        if stored and stored.startswith(_PICKLE_HEADERS) and self.serializer != "pickle":
            return pickles.load(stored, trusted=self._accepts_pickle())
        return self.decode(stored)

    def task_result_exists(self, task_id: str) -> bool:
        with self.ResultSession() as session:
            return bool(self._task_rows(session, task_id).count())

    def _forget(self, task_id: str) -> None:
        with self.ResultSession() as session, session.begin():
            self._task_rows(session, task_id).delete()

    def _save_group(self, group_id: str, result: GroupResult) -> GroupResult:
        row = self.taskset_cls(group_id, ensure_bytes(self.encode(result.as_tuple())))
        row.date_done = _now()
        with self.ResultSession() as session, session.begin():
            self._group_rows(session, group_id).delete()
            session.add(row)
        return result

    def _restore_group(self, group_id: str) -> Meta | None:
        with self.ResultSession() as session:
            row = self._group_rows(session, group_id).first()
        return row and {
            **row.to_dict(),
            "result": result_from_tuple(self._decode_column(row.result), self.app),
        }

    def _delete_group(self, group_id: str) -> None:
        with self.ResultSession() as session, session.begin():
            self._group_rows(session, group_id).delete()

    def cleanup(self) -> None:
        if self.expires:
            with self.ResultSession() as session, session.begin():
                for model in (self.task_cls, self.taskset_cls):
                    session.execute(sa.delete(model).where(model.date_done < _now() - self.expires))

    def _task_rows(self, session: Session, task_id: str) -> Any:
        return session.query(self.task_cls).filter_by(task_id=str(task_id))

    def _group_rows(self, session: Session, group_id: str) -> Any:
        return session.query(self.taskset_cls).filter_by(taskset_id=str(group_id))


def _now() -> datetime:
    """UTC without a zone: the column has none, and a database would shift an aware time into its own."""
    return datetime.now(UTC).replace(tzinfo=None)
