"""Running the asyncio worker. It stands apart from `pools`, so that a worker loads only its own kind."""

from shim.core.ops import agenda
from shim.core.worker.aio import launch
from shim.core.worker.aio.stepper import Stepper
from shim.core.worker.aio.worker import CONCURRENCY, AsyncWorker
from shim.core.worker.settings import WorkerSettings

__all__ = ["CONCURRENCY", "AsyncWorker", "Stepper", "WorkerSettings", "agenda", "launch"]
