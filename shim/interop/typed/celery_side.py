"""What only Celery's workers know, or can do, about a call on Celery's broker."""

from shim.core.errors import ConfigError, WorkerGone
from shim.core.interface.queue import Store, roster
from shim.interop.typed.protocols import SendingApp

_QUERY_PATIENCE, _PING_PATIENCE = 1.0, 5.0


def is_running(app: SendingApp, task_id: str) -> bool:
    if not _has_remote_control(app):
        return False
    replies = app.control.broadcast(
        "query_task", arguments={"ids": [task_id]}, reply=True, timeout=_QUERY_PATIENCE
    )
    return any(tasks.get(task_id, [""])[0] == "active" for reply in replies for tasks in reply.values())


def require_worker(app: SendingApp, queue: Store | None, job_id: str) -> None:
    """Celery keeps a revoke only in its workers' memory, so one that nobody hears does nothing."""
    problem = f"abort() cannot reach job {job_id}, which is not on shim's side."
    if not _has_remote_control(app):
        raise ConfigError(f"{problem} Celery has no remote control on this broker. Route the task to shim.")
    shims = {member.name for member in queue.run(roster())} if queue else set()
    replies = app.control.ping(timeout=_PING_PATIENCE, limit=len(shims) + 1)
    if not {name for reply in replies for name in reply} - shims:
        raise WorkerGone(f"{problem} No Celery worker answers. Start one, and abort the job again.")


def _has_remote_control(app: SendingApp) -> bool:
    with app.connection_for_write() as connection:
        return bool(connection.supports_exchange_type("fanout"))
