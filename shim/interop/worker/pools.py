"""`worker.pool`: a handle on the core's supervisor. These pools run their jobs in the main process."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from shim.core.interface.pools import Slot, SlotSettings, SoloSlot, Supervisor, ThreadSlot
from shim.core.interface.runner import async_scope

if TYPE_CHECKING:
    from shim.core.interface.pools import WorkerSettings
    from shim.interop.worker.life import WorkerLife


class BasePool:
    name = "threads"
    slot_class: type[Slot] = ThreadSlot
    is_green = False
    forks = False
    resizable = True
    default_size: int | None = None
    """The concurrency if none is given, where that is not the number of CPUs."""
    task_join_will_block = False
    """Whether a task that waits for another's result would hold up the pool."""

    def __init__(self, worker: WorkerLife, settings: WorkerSettings) -> None:
        self.worker, self.app = worker, worker.app
        self.supervisor = Supervisor(self.app.native, settings, self.slot_settings(), self.slot_class)
        if worker.autoscale:
            self._set_size(worker.min_concurrency)

    @classmethod
    def prepare(cls) -> None:
        """The worker calls this before it imports its tasks."""

    def slot_settings(self) -> SlotSettings:
        return SlotSettings(context=self.slot_life, after_job=self.worker.job_counts.count)

    def slot_life(self, index: int) -> AbstractContextManager[object]:
        self.app.set_current()
        return nullcontext()

    def running(self) -> AbstractContextManager[object]:
        """This surrounds the supervisor's run."""
        return nullcontext()

    def note_receivers(self) -> None:
        """The worker calls this after the application's code, which may have connected to a signal."""

    @property
    def num_processes(self) -> int:
        return self.supervisor.size

    limit = num_processes

    def grow(self, n: int = 1) -> None:
        self.resize(self.num_processes + n)

    def shrink(self, n: int = 1) -> None:
        """Busy slots finish their jobs first."""
        self.resize(self.num_processes - n)

    def resize(self, size: int) -> None:
        if not self.resizable:
            raise ValueError("This pool runs one job at a time. Use prefork, threads or gevent for more.")
        if size < 0:
            raise ValueError(f"The pool has only {self.num_processes} slots.")
        self._set_size(size)
        self.worker.register()

    def _set_size(self, size: int) -> None:
        self.supervisor.resize(size)
        self.supervisor.upkeep.info["concurrency"] = size

    def maintain_pool(self) -> None:
        """Autoscalers call this, and the supervisor replaces its slots without being asked."""

    def restart(self) -> None:
        self.supervisor.restart()

    @property
    def info(self) -> dict[str, object]:
        chosen = self.worker.pool_cls
        path = vars(chosen).get("celery_path") or f"{chosen.__module__}:{chosen.__name__}"
        return {"implementation": path, "max-concurrency": self.num_processes}


class ThreadPool(BasePool):
    task_join_will_block = True


class AsyncioPool(BasePool):
    name = "asyncio"
    default_size = 32
    task_join_will_block = True

    def __init__(self, worker: WorkerLife, settings: WorkerSettings) -> None:
        from shim.core.interface.asyncio_slot import AsyncioSlot

        self.slot_class = AsyncioSlot
        super().__init__(worker, settings)

    def slot_settings(self) -> SlotSettings:
        return replace(super().slot_settings(), async_scope=async_scope)


class SoloPool(BasePool):
    name = "solo"
    task_join_will_block = True
    resizable = False

    def __init__(self, worker: WorkerLife, settings: WorkerSettings) -> None:
        if threading.current_thread() is threading.main_thread():
            self.slot_class = SoloSlot
        super().__init__(worker, replace(settings, concurrency=1, info={**settings.info, "pool": "solo"}))

    @contextmanager
    def slot_life(self, index: int) -> Iterator[None]:
        """Tasks run in the main process, so they and their receivers can raise a request to stop."""
        library = self.worker.library
        try:
            with super().slot_life(index):
                yield
        except (library.shutdown_request, library.terminate_request) as request:
            self.worker.obey(request)
            raise

    @contextmanager
    def running(self) -> Iterator[None]:
        if not self.worker.builds_celerys_pool:
            self.worker.library.signals.worker_process_init.send(sender=None)
        yield

    @property
    def info(self) -> dict[str, object]:
        return {**super().info, "processes": [os.getpid()], "max-tasks-per-child": None, "timeouts": ()}


class GeventPool(BasePool):
    name = "gevent"
    is_green = True

    def __init__(self, worker: WorkerLife, settings: WorkerSettings) -> None:
        from shim.core.interface.gevent import GeventSlot

        self.slot_class = GeventSlot
        super().__init__(worker, settings)

    @classmethod
    def prepare(cls) -> None:
        """`-P gevent` has patched before any import. A worker that is started from code may not have."""
        from gevent import monkey

        if not monkey.is_module_patched("socket"):
            monkey.patch_all()
