"""Running jobs of one's own kind."""

from shim.core.worker.attempt import (
    UNKNOWN_TASK_PATIENCE,
    Attempt,
    HandedBack,
    Host,
    Interrupted,
    Runner,
    TimedOut,
    raise_if_handed_back,
)
from shim.core.worker.masked_logs import mask_logs_of
from shim.core.worker.native import runner
from shim.core.worker.native.databases import async_scope
from shim.core.worker.native.inline import run_inline
from shim.core.worker.native.waiters import Waiters

__all__ = [
    "UNKNOWN_TASK_PATIENCE",
    "Attempt",
    "HandedBack",
    "Host",
    "Interrupted",
    "Runner",
    "TimedOut",
    "Waiters",
    "async_scope",
    "mask_logs_of",
    "raise_if_handed_back",
    "run_inline",
    "runner",
]
