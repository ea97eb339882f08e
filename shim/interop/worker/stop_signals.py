"""What each signal from the operating system means to a worker."""

from __future__ import annotations

import contextlib
import os
import signal
from types import FrameType
from typing import TYPE_CHECKING

from shim.core.interface.pools import fork, line

if TYPE_CHECKING:
    from shim.interop.worker.life import WorkerLife

_OK, _FAILURE = 0, 1


class StopSignals:
    def __init__(self, worker: WorkerLife) -> None:
        self._worker = worker
        self._interrupts = 0

    def install(self) -> None:
        term_is_cold = os.environ.get("REMAP_SIGTERM", "").strip() == "SIGQUIT"
        fork.set_handler(signal.SIGTERM, self._on_quit if term_is_cold else self._on_term)
        fork.set_handler(signal.SIGQUIT, self._on_quit)
        fork.set_handler(signal.SIGINT, self._on_interrupt)
        fork.set_handler(signal.SIGUSR1, self._on_usr1)
        if not os.isatty(1):  # On a terminal, SIGHUP means that the window has closed.
            fork.set_handler(signal.SIGHUP, self._on_hangup)

    def _on_term(self, number: int, _: FrameType | None) -> None:
        self._stop(None, _OK)
        self._announce(number, "Warm", _OK)

    def _on_interrupt(self, number: int, frame: FrameType | None) -> None:
        self._interrupts += 1
        if self._interrupts > 1:
            return self._on_quit(number, frame)
        self._stop(None, _FAILURE)
        _say("worker: A second Ctrl+C stops the running tasks.")
        self._announce(number, "Warm", _FAILURE)

    def _on_quit(self, number: int, _: FrameType | None) -> None:
        """Start a cold shutdown. The first one waits for `worker_soft_shutdown_timeout`."""
        worker = self._worker
        grace = 0.0 if worker.is_cold else float(worker.app.conf.get("worker_soft_shutdown_timeout") or 0)
        exitcode = _OK if number == signal.SIGTERM else _FAILURE
        # The stop comes first, so that a signal that is sent on reading the message does not wait.
        self._stop(grace, exitcode)
        if grace:
            _say(f"worker: Soft shutdown, stopping the running tasks in {grace:g} seconds")
        self._announce(number, "Cold", exitcode)

    def _on_hangup(self, number: int, _: FrameType | None) -> None:
        if not self._worker.stopping:
            _say("worker: Restarting once the running tasks finish")
            self._worker.restart_wanted = True
            self._worker.shut_down(exitcode=_OK)

    def _on_usr1(self, number: int, _: FrameType | None) -> None:
        _say(self._worker.library.format_stacks())

    def _stop(self, within: float | None, exitcode: int) -> None:
        self._worker.restart_wanted = False
        self._worker.shut_down(within, exitcode)

    def _announce(self, number: int, how: str, exitcode: int) -> None:
        # Deployment scripts wait for this line of Celery's.
        _say(f"worker: {how} shutdown (MainProcess)")
        self._worker.library.signals.worker_shutting_down.send(
            sender=self._worker.hostname, sig=signal.Signals(number).name, how=how, exitcode=exitcode
        )


def _say(text: str) -> None:
    """A signal handler must not take the lock of a buffered stream."""
    with contextlib.suppress(OSError):  # Whatever read the output may have gone.
        os.write(1, (line(f"\n{text}") + "\n").encode())
