"""Writes a call's row in Django's transaction, and sends it from `on_commit`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar, overload

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections, transaction

from shim.contrib.django_outbox.table import Database, SweptTable, is_swept, model
from shim.contrib.outbox import commit, payload, ticket
from shim.contrib.outbox.rows import Rows
from shim.contrib.outbox.ticket import Ticket
from shim.core.errors import ConfigError
from shim.core.interface.queue import Call, Job, StoredPut

R = TypeVar("R")

_APP = "shim.contrib.django_outbox"


@overload
def add(call: Call[R], *, using: str | None = None) -> Job[R]: ...
@overload
def add(call: Mapping[str, Any], *, using: str | None = None) -> Job[Any]: ...
def add(call: Any, *, using: str | None = None) -> Job[Any]:
    """Send a call, workflow or Celery signature if the transaction on the database `using` commits."""
    if not apps.is_installed(_APP):
        raise ConfigError(f'Add "{_APP}" to INSTALLED_APPS, and run migrate.')
    alias = using or DEFAULT_DB_ALIAS
    added = ticket.for_call(ticket.owner(call), call, SweptTable(alias))
    _write(added, alias)
    assert added.job
    return added.job


def send_on_commit(celery: Any, send: Callable[[], object]) -> None:
    """It stands in for `transaction.on_commit(send)`."""
    if celery.conf.task_always_eager or not apps.is_installed(_APP):  # A test may have overridden that.
        transaction.on_commit(send)
    else:
        _write(ticket.for_send(celery, send), DEFAULT_DB_ALIAS)


def find_job(job_id: str) -> StoredPut | None:
    """A job that waits in the default database, as the caller's transaction sees that."""
    rows = model()._default_manager.using(DEFAULT_DB_ALIAS).filter(job_id=job_id, reason=None)
    for packed in rows.values_list("payload", flat=True):
        for effect in payload.unpack(packed).effects:
            if isinstance(effect, StoredPut) and effect.head.id == job_id:
                return effect
    return None


def _write(added: Ticket, alias: str) -> None:
    if added.run:
        transaction.on_commit(added.run, using=alias)
    elif added.row:
        if not is_swept(alias):
            raise ConfigError(
                f"A router keeps the outbox's table out of the database {alias!r}. "
                "Have its allow_migrate accept the app label shim_outbox there."
            )
        row = model()
        # Unlike `create`, this sends no signal, so no audit log copies the arguments.
        row._default_manager.using(alias).bulk_create([row(**added.row._asdict())])
        connection = connections[alias]
        # Under manual transaction management there is no hook, and a worker sends the row.
        if connection.in_atomic_block or connection.get_autocommit():
            transaction.on_commit(partial(_send, added, alias), using=alias)


def _send(added: Ticket, alias: str) -> None:
    commit.send(Rows(Database(connections[alias])), added.app, [added])
