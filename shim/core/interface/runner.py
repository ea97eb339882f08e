"""Running jobs of one's own kind."""

from shim.core.worker.attempt import UNKNOWN_TASK_PATIENCE, Attempt, Host, Interrupted, Runner, TimedOut
from shim.core.worker.masked_logs import mask_logs_of
from shim.core.worker.native import runner

__all__ = [
    "UNKNOWN_TASK_PATIENCE",
    "Attempt",
    "Host",
    "Interrupted",
    "Runner",
    "TimedOut",
    "mask_logs_of",
    "runner",
]
