"""Work that may block on another server, kept out of the supervisor's loop."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from shim.core.interface.pools import cpython, fork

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
    worker.exit_stack.callback(loop.stop)


class _Loop:
    def __init__(self, worker: WorkerLife, name: str, step: Step) -> None:
        self._worker, self._name, self._step = worker, name, step
        self._queues: Sequence[str] = ()
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None
        self._child: tuple[int, int] | None = None

    def look_after(self) -> float:
        worker = self._worker
        queues = worker.served_queues()
        has_changed, self._queues = queues != self._queues, queues
        if worker.pool.supervisor.stop_at is not None:
            self.stop()
        elif not worker.pool.forks:
            self._thread = self._thread or self._start_thread()
        elif has_changed or not self._child_lives():
            self._end_child()
            self._child = fork.fork(self._live_as_child)
        return _LOOK_EVERY

    def stop(self) -> None:
        self._stopped.set()
        self._end_child()

    def _start_thread(self) -> threading.Thread:
        thread = threading.Thread(target=self._repeat, name=f"shim-{self._name}", daemon=True)
        thread.start()
        return thread

    def _repeat(self) -> None:
        pause = 0.0
        while not self._stopped.wait(pause):
            try:
                pause = self._step(self._queues)
            except Exception:
                logger.exception("The worker's %s failed", self._name)
                pause = _AFTER_ERROR

    def _live_as_child(self) -> int:
        """Its stop signals stay blocked, since only the worker decides when it ends."""
        cpython.run_after_fork_hooks()
        # A new thread shares none of the connections that Django, for one, keeps for the parent's.
        self._start_thread().join()
        return 0

    def _child_lives(self) -> bool:
        with suppress(ChildProcessError):  # The application may reap every child.
            return self._child is not None and os.waitpid(self._child[0], os.WNOHANG)[0] == 0
        return False

    def _end_child(self) -> None:
        if self._child:
            (pid, pipe), self._child = self._child, None
            fork.cut(pipe)
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)
