"""Celery's beat shares its last runs with standalone beats, so an entry fires once between them."""

from collections.abc import Callable, Mapping
from functools import partial, wraps
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from celery.beat import ScheduleEntry, Scheduler, Service

from shim.interop import beat_once, beat_presence
from shim.interop.beat_once import OnceSender

if TYPE_CHECKING:
    from kombu.messaging import Producer

    from shim.bridge.patches.install import Bridge

_RETRY_OPTIONS = ("max_retries", "interval_start", "interval_step", "interval_max")


def guarding_overrides(construct: Callable[..., None]) -> Callable[..., None]:
    @wraps(construct)
    def __init__(scheduler: Scheduler, *args: Any, **options: Any) -> None:
        construct(scheduler, *args, **options)
        if (bridge := getattr(scheduler.app, "shim_bridge", None)) and bridge.applies:
            beat_once.guard_overrides(scheduler, Scheduler, _once(bridge, scheduler))

    return __init__


def _once(bridge: "Bridge", scheduler: Scheduler) -> OnceSender:
    if "shim_once" not in vars(scheduler):
        scheduler.shim_once = OnceSender(bridge.app)
    once: OnceSender = scheduler.shim_once
    return once


def start(bridge: "Bridge", service: Service, run: Callable[..., None], *args: Any, **options: Any) -> None:
    with beat_presence.running(bridge.app):
        run(*args, **options)


def merge_inplace(
    bridge: "Bridge", scheduler: Scheduler, merge: Callable[..., None], b: Mapping[str, object]
) -> None:
    merge(b)
    once = _once(bridge, scheduler)
    once.declare(b)
    once.without_history |= {name for name in b if not scheduler.schedule[name].total_run_count}


def populate_heap(
    bridge: "Bridge", scheduler: Scheduler, populate: Callable[..., None], *args: Any, **options: Any
) -> None:
    entries = list(scheduler.schedule.values())
    _once(bridge, scheduler).catch_up(entries, scheduler._heap is None, scheduler.max_interval)
    populate(*args, **options)


def apply_async(
    bridge: "Bridge",
    scheduler: Scheduler,
    apply: Callable[..., object],
    entry: ScheduleEntry,
    producer: "Producer | None" = None,
    advance: bool = True,
    **options: Any,
) -> object:
    """The entry moves on afterwards, or a scheduler that saves it at once would skip a run in a crash."""
    try:
        firing = _once(bridge, scheduler).send(entry, partial(apply, entry, producer, False, **options))
    except Exception:
        if advance:  # The same run would only fail again.
            scheduler.reserve(entry)
        raise
    if firing.run and not firing.was_called:
        beat_once.follow(scheduler, entry, firing.run, advance)
        return SimpleNamespace(id=None)  # Celery 5.3's beat logs the id of whatever it is given.
    if advance:
        scheduler.reserve(entry)
    return firing.value


def before_celerys_broker(producer: "Producer", options: Mapping[str, Any]) -> None:
    """No script can both record a run and send to that broker, so the record comes at the last moment.

    A new connection first shows that the broker is there. If it is not, another beat may send the run.
    """
    if (owed := beat_once.CURRENT.get()) and not owed.recorded:
        policy = (options.get("retry_policy") or {}) if options.get("retry") else {"max_retries": 0}
        with producer.connection.clone() as trial:
            trial.ensure_connection(**{name: policy[name] for name in _RETRY_OPTIONS if name in policy})
        owed.record()
