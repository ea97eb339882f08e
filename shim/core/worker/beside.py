"""Runs work that may block beside a worker's loop: in a process if the pool forks, and else in a thread."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from shim.core.api import chores
from shim.core.worker.os import cpython, fork

if TYPE_CHECKING:
    from shim.core.api.app import App

_LOOK_EVERY = 1.0


class Beside:
    """`run` goes on until its event is set. It may be killed at any point, and nothing waits for it."""

    def __init__(self, name: str, run: Callable[[threading.Event], object], forks: bool) -> None:
        self._name, self._run, self._forks = name, run, forks
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None
        self._child: tuple[int, int] | None = None

    def keep_alive(self) -> None:
        if not self._forks:
            self._thread = self._thread or self._start_thread()
        elif not self._child_lives():
            self.end_child()
            self._child = fork.fork(self._live_as_child)

    def stop(self) -> None:
        self._stopped.set()
        self.end_child()

    def end_child(self) -> None:
        if self._child:
            (pid, pipe), self._child = self._child, None
            fork.cut(pipe)
            with suppress(ChildProcessError):
                fork.reap(pid)

    def _start_thread(self) -> threading.Thread:
        thread = threading.Thread(
            target=self._run, args=(self._stopped,), name=f"shim-{self._name}", daemon=True
        )
        thread.start()
        return thread

    def _live_as_child(self) -> int:
        """Its stop signals stay blocked, since only the worker decides when it ends."""
        cpython.run_after_fork_hooks()
        # A new thread shares none of the connections that Django, for one, keeps for the parent's.
        self._start_thread().join()
        return 0

    def _child_lives(self) -> bool:
        with suppress(ChildProcessError):  # The application may reap every child.
            return self._child is not None and fork.reap(self._child[0], os.WNOHANG)[0] == 0
        return False


class Chores:
    """The chores of one worker. One that the application declares late is started when it appears."""

    def __init__(self, app: "App", forks: bool) -> None:
        self._app, self._forks = app, forks
        self._started: dict[object, Beside] = {}

    def look_after(self) -> float:
        for find in chores.FINDERS:
            if find not in self._started and (chore := find(self._app)):
                self._started[find] = Beside(chore.name, chore.run, self._forks)
        for each in list(self._started.values()):
            each.keep_alive()
        return _LOOK_EVERY

    def run_once(self) -> None:
        for find in chores.FINDERS:
            if chore := find(self._app):
                chore.run_once()

    def stop(self) -> None:
        for each in list(self._started.values()):
            each.stop()
