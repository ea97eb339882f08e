"""The worker as a program: logging, a banner, and what each signal means."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING, Any

from shim.compat import platforms, signals
from shim.compat._send.purge import purge as purge_queues
from shim.compat.app.log import TaskFormatter
from shim.compat.exceptions import SecurityError
from shim.compat.utils.log import ColorFormatter
from shim.compat.utils.nodenames import node_format
from shim.compat.worker.worker import WorkController
from shim.core.interface.queue import Selection, queries
from shim.interop import gateway
from shim.interop.worker.program import WorkerProgram

if TYPE_CHECKING:
    from shim.compat.worker.consumer import Consumer

__all__ = ("Worker",)

logger = logging.getLogger("celery.apps.worker")


class Worker(WorkerProgram, WorkController):
    log_layouts = (ColorFormatter, TaskFormatter)

    def on_before_init(self, quiet: bool = False, **kwargs: Any) -> None:
        self.quiet = quiet
        signals.celeryd_init.send(sender=self.hostname, instance=self, conf=self.app.conf, options=kwargs)
        self._refuse_pickle_as_root()

    def on_after_init(self, purge: bool = False, no_color: bool | None = None, **kwargs: Any) -> None:
        self.purge, self.no_color = purge, no_color

    def _refuse_pickle_as_root(self) -> None:
        unsafe = {"pickle", "application/x-python-serialize"} & set(self.app.conf.accept_content or ())
        if unsafe and os.geteuid() == 0 and not os.environ.get("C_FORCE_ROOT"):
            raise SecurityError(
                "This worker is root and accepts pickle, so whoever can write to Redis can run code as root. "
                "Run it as another user with --uid, or accept that with C_FORCE_ROOT=1."
            )

    def on_init_blueprint(self) -> None:
        self._custom_logging = self.setup_logging()

    def setup_logging(self, colorize: bool | None = None) -> object:
        colorize = False if self.no_color else colorize
        handled = self.app.log.setup(self.loglevel, self.logfile, colorize=colorize, hostname=self.hostname)
        self.format_logs()
        return handled

    def log_path(self, pattern: str) -> str:
        return node_format(pattern, self.hostname)

    def on_start(self) -> None:
        self.app.set_default()
        signals.celeryd_after_setup.send(sender=self.hostname, instance=self, conf=self.app.conf)
        if self.purge:
            known = gateway.run(self.app, queries.sizes()) if self.queue_patterns.patterns else ()
            count = purge_queues(self.app, Selection(self.served_entries()).among(known))
            print(f"purge: Erased {count} jobs from the queues.", flush=True)
        if not self.quiet:
            self.print_banner()
        platforms.set_mp_process_title("celeryd", "-active-", self.hostname)
        self.install_platform_tweaks(self)
        if self.redirect_stdouts and not self._custom_logging:
            self.app.log.redirect_stdouts(self.redirect_stdouts_level)

    def on_consumer_ready(self, consumer: Consumer) -> None:
        signals.worker_ready.send(sender=consumer)
        logger.info("%s ready.", self.hostname)
