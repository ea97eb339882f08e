"""The scheduler of periodic tasks. Any number of beats may run: each entry still fires once."""

from shim.compat.beat.entry import BeatLazyFunc, ScheduleEntry, _evaluate_entry_args, _evaluate_entry_kwargs
from shim.compat.beat.persistent import PersistentScheduler
from shim.compat.beat.scheduler import DEFAULT_MAX_INTERVAL, Scheduler, SchedulingError, event_t, logger
from shim.compat.beat.service import EmbeddedService, Service
from shim.compat.exceptions import reraise

debug, info, warning, error = logger.debug, logger.info, logger.warning, logger.error

__all__ = [
    "DEFAULT_MAX_INTERVAL",
    "BeatLazyFunc",
    "EmbeddedService",
    "PersistentScheduler",
    "ScheduleEntry",
    "Scheduler",
    "SchedulingError",
    "Service",
    "_evaluate_entry_args",
    "_evaluate_entry_kwargs",
    "event_t",
    "logger",
    "reraise",
]
