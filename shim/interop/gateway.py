"""Where sends go: straight to Redis, or into a list that is applied later, all or nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from shim.core import errors
from shim.core.interface.queue import CURRENT, Effect, Joins, Steps, Store, transitions
from shim.interop import held, messages, send_retries
from shim.interop.errors import BrokerError, PayloadError

if TYPE_CHECKING:
    from shim.interop.protocols import CeleryApp

T = TypeVar("T")

Sender = Callable[[Sequence[Effect]], None]
_Destination = tuple[list[Effect] | Sender, "CeleryApp | None"]

_collected: ContextVar[_Destination | None] = ContextVar("shim.gateway", default=None)


@contextmanager
def collecting(effects: list[Effect] | None = None, app: CeleryApp | None = None) -> Iterator[list[Effect]]:
    """Make sends in this context append to a list, and leave the sending to the caller.

    Given the `app` that will send them, those of an app with another queue go straight there instead.
    """
    effects = [] if effects is None else effects
    token = _collected.set((effects, app))
    try:
        yield effects
    finally:
        _collected.reset(token)


@contextmanager
def handing_to(send: Sender, app: CeleryApp) -> Iterator[None]:
    """Make `send` apply each send of this context to the app's queue, as it is made."""
    token = _collected.set((send, app))
    try:
        yield
    finally:
        _collected.reset(token)


@contextmanager
def holding(app: CeleryApp) -> Iterator[held.Held]:
    """Collect the sends of this context for the outbox, which may keep them through an outage."""
    for prepare in held.preparations:
        prepare()
    holder = held.Held([], [])
    token = held.current.set(holder)
    try:
        with collecting(holder.effects, app):
            yield holder
    finally:
        held.current.reset(token)


def is_collecting() -> bool:
    return (collection := _collected.get()) is not None and isinstance(collection[0], list)


def run(app: CeleryApp, steps: Steps[T]) -> T:
    """Run one of the core's operations, raising errors that a Celery program catches."""
    try:
        return app.native.store.run(steps, _wait_if_in_job)
    except errors.BrokerError as error:
        raise BrokerError(*error.args) from error
    except errors.PayloadError as error:
        raise PayloadError(*error.args) from error


def is_in_job(store: Store) -> bool:
    """Whether the caller is a Celery call that a worker claimed from this store."""
    from shim.core.interface.runner import Attempt

    attempt = CURRENT.get(None)
    if not isinstance(attempt, Attempt):
        return False
    return attempt.host.app.store is store and attempt.delivery.kind == messages.KIND


def untimed_if_own(task_id: object) -> AbstractContextManager[None]:
    """A send under the running call's own id hands that call over, so its time limits wait with it."""
    attempt = CURRENT.get(None)
    if attempt is None or attempt.id != task_id:
        return nullcontext()
    from shim.core.interface.runner import Attempt

    return attempt.host.limits_paused() if isinstance(attempt, Attempt) else nullcontext()


def _wait_if_in_job(store: Store, error: errors.BrokerError, repeat: Callable[[], object]) -> object:
    """A job cannot be settled before Redis is back, so it loses nothing by waiting."""
    if not is_in_job(store):
        raise error
    # A process that only sends imports nothing of the worker.
    from shim.core.interface.queue import log_outage, patiently

    def report(failure: Exception) -> None:
        # Jobs that waited for a full Redis would hold the slots that could empty it.
        if not (isinstance(failure, errors.BrokerError) and failure.is_unreachable):
            raise failure
        log_outage(failure)

    report(error)
    return patiently(repeat, report=report)


def emit(app: CeleryApp, *effects: Effect, guards: Sequence[Effect] = (), joins: Joins | None = None) -> None:
    """Add to the collection if there is one, else send now.

    A collection takes no `guards`, since they would skip the other sends in it too, and gives no `joins`.
    """
    collection = _collected.get()
    if collection is None or not _shares_queue(app, collection[1]):
        if collection and held.current.get():
            raise errors.ConfigError(
                "A call for the outbox cannot send to another app's queue. Add each apart."
            )
        run(app, transitions.enqueue([*guards, *effects], joins))
        return
    for effect in effects:  # Refuse now what the core would refuse later, when the caller cannot be told.
        try:
            effect.encode()
        except errors.PayloadError as error:
            raise PayloadError(*error.args) from error
    if isinstance(collection[0], list):
        if guards and (holder := held.current.get()) and collection[0] is holder.effects:
            collection[0].extend(guards)  # A row is one send.
        collection[0].extend(effects)
    else:
        collection[0](effects)


def _shares_queue(app: CeleryApp, collector: CeleryApp | None) -> bool:
    if collector is None or collector is app:
        return True
    ours, theirs = app.native.store, collector.native.store
    return bool(ours.prefix == theirs.prefix and ours.address.is_same_database(theirs.address))


@contextmanager
def batch(app: CeleryApp, *guards: Effect, joins: Joins | None = None) -> Iterator[list[Effect]]:
    """Send everything in the block at once, after `guards`. An error in the block sends nothing."""
    with collecting(list(guards), app) as effects:
        yield effects
    if effects:
        with send_retries.applied(app.conf, {}):
            emit(app, *effects, joins=joins)
