"""Makes a call into a row, without a word to Redis. Middleware, signals and serializers run here."""

import hashlib
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from shim.contrib.outbox import names
from shim.contrib.outbox.job import OutboxJob
from shim.contrib.outbox.payload import Payload
from shim.contrib.outbox.rows import ANY_LINE, NewRow, Table
from shim.core.errors import ConfigError
from shim.core.interface.queue import App, Call, Job, StoredPut, app_of

_EAGER = "eager"


class Ticket(NamedTuple):
    app: App
    row: NewRow | None
    """There is none if an overridden `apply_async` sent nothing."""
    job: OutboxJob[Any] | None = None
    run: Callable[[], object] | None = None
    """In eager mode this runs the call, and the row only shows whether the transaction has committed."""


def native_of(app: Any) -> App:
    native = app if isinstance(app, App) else app.native
    assert isinstance(native, App)
    return native


def is_beneath(native: App, app: object) -> bool:
    """It reads no setting of `app`, which may be another one that is not set up in this process."""
    return native is app or getattr(native.guest, "app", None) is app


def owner(call: Any) -> App:
    """The app of a typed call or of a Celery signature."""
    if isinstance(call, Call):
        return native_of(getattr(call.guest, "app", None) or app_of(call))
    if not (isinstance(call, dict) and hasattr(call, "apply_async")):
        raise ConfigError(
            f"The outbox takes a call such as task.call(...) or task.s(...), not a {type(call).__name__}."
        )
    app = getattr(call, "app")  # noqa: B009
    if not hasattr(type(app), "native"):
        raise ConfigError(
            "The signature is Celery's own. Swap its app's import: from shim.compat import Celery"
        )
    return native_of(app)


def for_call(app: App, call: Any, table: Table) -> Ticket:
    if owner(call) is not app:
        raise ConfigError("The call belongs to another app. Add it to that app's own Outbox.")
    if app.guest is None:
        inner, payload = _prepare_native(app, call)
    else:
        from shim.interop.typed import later
        from shim.interop.typed.guest import CeleryGuest

        assert isinstance(app.guest, CeleryGuest)
        if isinstance(call, Call) and app.guest.leaves_to_core(call):
            inner, payload = _prepare_native(app, call)
        elif app.guest.app.conf.task_always_eager:
            return _for_eager(app, partial(later.send, app.guest, call), table)
        else:
            inner, effects, notes = later.prepare(app.guest, call)
            payload = Payload(effects, notes)
    row = _row(app, payload, inner.id)
    return Ticket(app, row, OutboxJob(app, table, row.token if row else "", inner.id, inner))


def for_send(celery: Any, send: Callable[[], object]) -> Ticket:
    """`send` is a call of `delay` or `apply_async`."""
    from shim.interop import gateway

    with gateway.holding(celery) as held:
        result = send()
    return Ticket(celery.native, _row(celery.native, Payload(*held), str(getattr(result, "id", ""))))


def _prepare_native(app: App, call: Call[Any]) -> tuple[Job[Any], Payload]:
    with app.producer.prepared(call) as (plan, effects):
        return app.producer.job(call, plan), Payload(effects)


def _for_eager(app: App, run: Callable[[], Job[Any]], table: Table) -> Ticket:
    token = os.urandom(16).hex()
    job: OutboxJob[Any] = OutboxJob(app, table, "", token, None)
    row = NewRow(token, _EAGER, "", token, None, time.time_ns() // 10**6, "")
    return Ticket(app, row, job, lambda: job.follow(run()))


def _row(app: App, payload: Payload, job_id: str) -> NewRow | None:
    puts = [put for effect in payload.effects if (put := StoredPut.read(*effect.encode()))]
    if not puts:
        return None
    first = [put for put in puts if not put.waits_on] or puts
    return NewRow(
        token=os.urandom(16).hex(),
        app=names.of(app),
        task=first[0].head.name,
        job_id=job_id,
        line=_line(app, first),
        created_ms=time.time_ns() // 10**6,
        payload=payload.pack(),
    )


def _line(app: App, puts: Sequence[StoredPut]) -> str | None:
    """A task that this process knows only by name may be ordered."""
    lines = set()
    for put in puts:
        name = put.head.name
        if app.tasks.get(name) is None and not (app.guest and app.guest.has_task(name)):
            return ANY_LINE
        if put.ordered or put.is_debounced:  # An older call must not replace a newer one's arguments.
            lines.add(f"{app.store.prefix}\t{name}\t{put.head.line_key}")
    if len(lines) > 1:
        return ANY_LINE
    return hashlib.sha256(lines.pop().encode()).hexdigest()[:32] if lines else None
