"""The worker as a program: its banner, its log files and its signal handlers."""

from __future__ import annotations

import logging
import sys
import threading
from typing import TYPE_CHECKING, ClassVar

import shim
from shim.core.interface.pools import line
from shim.interop.worker.life import WorkerLife
from shim.interop.worker.stop_signals import StopSignals

logger = logging.getLogger("celery.apps.worker")


class WorkerProgram(WorkerLife):
    title = f"shim {shim.__version__}"
    loglevel: int
    logfile: str | None
    log_layouts: ClassVar[tuple[type, ...]]
    """The formatters that its library sets logging up with."""
    _handles_signals = False

    if TYPE_CHECKING:

        def setup_logging(self) -> object: ...

        def log_path(self, pattern: str) -> str: ...

    def start(self) -> None:
        streams = sys.stdout, sys.stderr
        try:
            super().start()
        except Exception as error:
            # With the streams redirected, each piece of Python's report would become a record.
            sys.stdout, sys.stderr = streams
            if not isinstance(error, shim.ShimError):
                logger.critical("Unrecoverable error: %r", error, exc_info=True)
            raise

    def on_pool_created(self) -> None:
        super().on_pool_created()
        self.format_logs()  # Receivers may have added handlers.
        if self._handles_signals:
            self.pool.supervisor.upkeep.keeper.adopt_process()
        if (self.max_tasks_per_child or self.max_memory_per_child) and not self.pool.forks:
            logger.warning("The limits of tasks and memory per child apply only to the prefork pool.")

    def on_child_started(self, index: int) -> None:
        super().on_child_started(index)
        if "%i" in str(self.logfile).lower():
            self.app.log.already_setup = False
            self.setup_logging()

    def format_logs(self) -> None:
        """Call it once logging is set up, by the library or by the application."""
        if self.options.get("log_format") == "json":
            from shim.core.interface.logs import json_logs

            json_logs.turn_on()
            json_logs.name_worker(self.hostname)
            files = [self.log_path(self.logfile)] if self.logfile else []
            json_logs.format_handlers(self.log_layouts, files)
            if not self.app.conf.get("worker_redirect_stdouts"):
                json_logs.leave_prints_alone()

    def print_banner(self) -> None:
        print(line(self.startup_info()), file=sys.__stdout__, flush=True)

    def install_platform_tweaks(self, worker: object) -> None:
        if threading.current_thread() is threading.main_thread():
            StopSignals(self).install()
            self._handles_signals = True

    def startup_info(self) -> str:
        app, store = self.app, self.app.native.store
        size = self.concurrency if self.pool_kind.resizable else 1
        slots = "{1} to {0}".format(*self.autoscale) if self.autoscale else size
        patterns = [f".> {pattern}" for pattern in self.queue_patterns.patterns]
        lines = [
            f"{self.title}: {self.hostname}",
            f".> app:         {app.main or '__main__'}",
            f".> transport:   {store.address}",
            f".> namespace:   {app.native.namespace}",
            f".> results:     {app.backend.as_uri()}",
            f".> concurrency: {slots} ({self.pool_kind.name})",
            f".> task events: {'ON' if self.task_events else 'OFF'}",
            "\n".join(filter(None, ["[queues]", self.queue_selection.format(), *patterns])),
        ]
        if self.loglevel <= logging.INFO:
            names = sorted(name for name in app.tasks if not name.startswith("celery."))
            lines += ["[tasks]", *(f"  . {name}" for name in names)]
        return "\n".join(lines) + "\n"
