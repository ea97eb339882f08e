"""Work that may block on another server, kept out of the supervisor's loop."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from shim.core.interface.pools import Beside

if TYPE_CHECKING:
    from shim.interop.worker.life import WorkerLife

Step = Callable[[Sequence[str]], float]
"""It is given the served queues, and returns the seconds until it wants to run again."""

_LOOK_EVERY = 0.5
_AFTER_ERROR = 10.0

logger = logging.getLogger("celery.worker")


def run_beside(worker: WorkerLife, name: str, step: Step) -> None:
    """Repeat `step` while the worker takes jobs. It may be killed at any point, and nothing waits for it.

    Call this once the pool exists. A pool that forks gets a process for it, and any other a thread.
    """
    loop = _Loop(worker, name, step)
    worker.every(loop.look_after)
    worker.exit_stack.callback(loop.beside.stop)


class _Loop:
    def __init__(self, worker: WorkerLife, name: str, step: Step) -> None:
        self._worker, self._name, self._step = worker, name, step
        self._queues: Sequence[str] = ()
        self.beside = Beside(name, self._repeat, worker.pool.forks)

    def look_after(self) -> float:
        queues = self._worker.served_queues()
        if queues != self._queues:  # A process has its own copy of them.
            self._queues = queues
            self.beside.end_child()
        if self._worker.pool.supervisor.stop_at is not None:
            self.beside.stop()
        else:
            self.beside.keep_alive()
        return _LOOK_EVERY

    def _repeat(self, stopped: threading.Event) -> None:
        pause = 0.0
        while not stopped.wait(pause):
            try:
                pause = self._step(self._queues)
            except Exception:
                logger.exception("The worker's %s failed", self._name)
                pause = _AFTER_ERROR
