"""Running a pool of slots inside a program of one's own."""

from shim.core.logs import line, logging_under
from shim.core.worker.beside import Beside
from shim.core.worker.os import cpython, fork
from shim.core.worker.pool.loop import SlotSettings
from shim.core.worker.pool.slots import ProcessSlot, Slot, ThreadSlot
from shim.core.worker.pool.solo import SoloSlot
from shim.core.worker.pool.supervisor import Supervisor
from shim.core.worker.settings import WorkerSettings
from shim.core.worker.upkeep import Duty, Upkeep

__all__ = [
    "Beside",
    "Duty",
    "ProcessSlot",
    "Slot",
    "SlotSettings",
    "SoloSlot",
    "Supervisor",
    "ThreadSlot",
    "Upkeep",
    "WorkerSettings",
    "cpython",
    "fork",
    "line",
    "logging_under",
]
