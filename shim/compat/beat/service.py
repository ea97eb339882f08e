"""The loop that drives a scheduler, alone or beside a worker."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from billiard.context import ForkProcess

from shim.compat import signals
from shim.compat.beat.persistent import PersistentScheduler
from shim.compat.beat.scheduler import Scheduler, logger
from shim.compat.utils.functional import noop
from shim.compat.utils.imports import import_from_cwd, load_extension_class_names, symbol_by_name
from shim.compat.utils.nodenames import default_nodename, host_format
from shim.compat.utils.time import humanize_seconds
from shim.core.interface.pools import fork
from shim.interop import beat_presence

if TYPE_CHECKING:
    from shim.compat.app.base import Celery

_LEAST_TICK_AGE = 60


def beat_nodename(hostname: str | None = None) -> str:
    return host_format(default_nodename(hostname, "celerybeat"))


def exit_on_signals() -> None:
    """Leave by an exception, so that the schedule is saved even if a scheduler is waiting for a lock."""
    for signum in (signal.SIGTERM, signal.SIGINT):
        fork.set_handler(signum, lambda *_: sys.exit())


def _scheduler_class(choice: type[Scheduler] | str, entry_point_group: str) -> type[Scheduler]:
    """The choice is a class, its path, or the name of an entry point, such as "django"."""
    if not isinstance(choice, str):
        return choice
    if choice.isidentifier():
        choice = dict(load_extension_class_names(entry_point_group)).get(choice, choice)
    found: type[Scheduler] = symbol_by_name(choice, imp=import_from_cwd)
    return found


class Service:
    """Owns a scheduler, and ticks it from `start` until `stop`."""

    scheduler_cls: type[Scheduler] | str = PersistentScheduler

    def __init__(
        self,
        app: Celery,
        max_interval: float | None = None,
        schedule_filename: str | None = None,
        scheduler_cls: type[Scheduler] | str | None = None,
        remote_control: bool | None = None,
        hostname: str | None = None,
    ) -> None:
        self.app = app
        self.hostname = beat_nodename(hostname)
        self.scheduler_cls = scheduler_cls or self.scheduler_cls
        self.max_interval = app.either("beat_max_loop_interval", max_interval or None)
        self.schedule_filename = app.either("beat_schedule_filename", schedule_filename or None)
        self.remote_control = app.either("beat_enable_remote_control", remote_control)
        self._is_shutdown = threading.Event()  # Applications' tests use this name.
        self._running = threading.RLock()

    def get_scheduler(
        self, lazy: bool = False, extension_namespace: str = "celery.beat_schedulers"
    ) -> Scheduler:
        make = _scheduler_class(self.scheduler_cls, extension_namespace)
        return make(
            app=self.app, schedule_filename=self.schedule_filename, max_interval=self.max_interval, lazy=lazy
        )

    @cached_property
    def scheduler(self) -> Scheduler:
        return self.get_scheduler()

    def start(self, embedded_process: bool = False) -> None:
        """Run until `stop` or a signal. The schedule is saved however this ends."""
        # Health checks match the lines that start with "beat:", so they are Celery's.
        logger.info("beat: Starting...")
        with self._running, ExitStack() as on_exit:
            scheduler = self.scheduler
            on_exit.callback(self.sync)
            on_exit.callback(self._is_shutdown.set)
            on_exit.enter_context(suppress(KeyboardInterrupt, SystemExit))
            signals.beat_init.send(sender=self)
            if embedded_process:
                signals.beat_embedded_init.send(sender=self)
            on_exit.enter_context(beat_presence.running(self.app))
            ticked = on_exit.enter_context(self._presence())
            while not self._is_shutdown.is_set():
                seconds = scheduler.tick()
                ticked()
                self._sleep(seconds)

    def _sleep(self, seconds: float | None) -> None:
        if seconds is None or seconds <= 0:  # Another entry is due, and saving can wait.
            return
        logger.debug("beat: Waking up %s.", humanize_seconds(seconds, "in ", microseconds=True))
        self._is_shutdown.wait(seconds)
        if self.scheduler.should_sync():
            self.scheduler._do_sync()

    @contextmanager
    def _presence(self) -> Iterator[Callable[[], None]]:
        """Answer pings if remote control is on. The caller reports each tick to the function it gets."""
        if not self.remote_control:
            yield noop
            return
        age = self.app.conf.beat_remote_control_max_tick_age
        usual = max(2 * self.scheduler.max_interval, _LEAST_TICK_AGE)
        presence = beat_presence.Presence(self.app, self.hostname, usual if age is None else age)
        presence.start()
        try:
            yield presence.ticked
        finally:
            presence.stop()

    def sync(self) -> None:
        self.scheduler.close()

    def stop(self, wait: bool = False) -> None:
        """With `wait`, return only once `start` has saved the schedule."""
        logger.info("beat: Shutting down...")
        self._is_shutdown.set()
        if wait and self._running.acquire():
            self._running.release()


class _BeatThread(threading.Thread):
    def __init__(self, service: Service) -> None:
        super().__init__(name="Beat", daemon=True)
        self.service = service

    def run(self) -> None:
        self.service.app.set_current()
        self.service.start()

    def stop(self) -> None:
        self.service.stop(wait=True)


class _BeatProcess(ForkProcess):  # type: ignore[misc]
    """It is forked whatever the platform's default is, because an app cannot be pickled."""

    def __init__(self, service: Service) -> None:
        super().__init__(name="Beat")
        self.service = service
        self._worker_pid = os.getpid()

    def run(self) -> None:
        signal.set_wakeup_fd(-1)  # The inherited descriptor would tell the worker of this process's signals.
        for inherited in (signal.SIGQUIT, signal.SIGHUP, signal.SIGCHLD):
            signal.signal(inherited, signal.SIG_DFL)
        exit_on_signals()
        threading.Thread(target=self._follow_worker, daemon=True).start()
        self.service.app.set_default()
        self.service.app.set_current()
        self.service.start(embedded_process=True)

    def _follow_worker(self) -> None:
        while os.getppid() == self._worker_pid:
            time.sleep(1)
        os.kill(os.getpid(), signal.SIGTERM)

    def stop(self) -> None:
        self.terminate()
        self.join(timeout=10)


def EmbeddedService(
    app: Celery, max_interval: float | None = None, thread: bool = False, **kwargs: Any
) -> _BeatThread | _BeatProcess:
    """A beat with `start()` and `stop()`, in a child process or, with `thread`, a thread."""
    kwargs["scheduler_cls"] = kwargs.get("scheduler_cls") or app.conf.beat_scheduler
    service = Service(app, max_interval, **kwargs)
    return _BeatThread(service) if thread else _BeatProcess(service)
