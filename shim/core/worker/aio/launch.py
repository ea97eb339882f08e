"""Workers as operating system processes: their signals, and several asyncio workers under one parent."""

import asyncio
import contextlib
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from shim.core.errors import ShimError
from shim.core.logs import is_json, log
from shim.core.worker.aio.worker import AsyncWorker
from shim.core.worker.os import fork
from shim.core.worker.os.threads import INTERRUPT
from shim.core.worker.settings import WorkerSettings
from shim.core.worker.upkeep import Upkeep

if TYPE_CHECKING:
    from shim.core.api.app import App

_worker_id = "main"


def add_worker_id(record: logging.LogRecord) -> bool:
    """A logging filter that gives formats `%(worker)s`."""
    record.worker = _worker_id
    return True


def log_as(upkeep: Upkeep) -> None:
    global _worker_id
    _worker_id = upkeep.id
    if is_json():
        from shim.core.worker import json_logs

        json_logs.name_worker(upkeep.id)


def announce(upkeep: Upkeep) -> None:
    # A single write keeps the lines of several workers from mixing.
    print(f"Worker {upkeep.id} is ready\n", end="", flush=True)


def on_stop_signals(stop: Callable[[float | None], object], *, twice_is_now: bool = True) -> None:
    """SIGTERM or SIGINT lets running jobs finish. A second one, or SIGQUIT, stops at once."""
    received = 0

    def handle(number: int, _: Any) -> None:
        nonlocal received
        received += 1
        at_once = number == signal.SIGQUIT or (twice_is_now and received > 1)
        stop(0 if at_once else None)
        log.warning("Stopping %s", "at once" if at_once else "once the running jobs finish")

    for number in fork.STOPS:
        fork.set_handler(number, handle)


def run_worker(app: "App", settings: WorkerSettings, *, supervised: bool = False) -> int:
    """One asyncio worker on the main thread. Returns its exit code."""

    async def main() -> None:
        worker = AsyncWorker(app, settings)
        log_as(worker.upkeep)

        def stop(grace: float | None = None) -> None:
            grace = settings.grace_seconds() if grace is None else grace
            worker.stop(grace)
            if grace is not None:
                timer = threading.Timer(grace + 3, _force_exit, (worker,))
                timer.daemon = True
                timer.start()

        worker.upkeep.control.commands["stop"] = stop
        # A supervisor's child may get one signal twice: from the terminal, and passed on.
        on_stop_signals(stop, twice_is_now=not supervised)
        worker.upkeep.keeper.adopt_process()
        # Any thread may get a signal. With one handler of its own, the loop wakes for them all.
        asyncio.get_running_loop().add_signal_handler(INTERRUPT, lambda: None)
        fork.accept_signals()
        await worker.run(on_ready=lambda: announce(worker.upkeep))

    try:
        asyncio.run(main())
    except ShimError as error:
        log.error("%s", error)
        return 1
    return 0


def _force_exit(worker: AsyncWorker) -> None:
    """For a task that blocks the event loop, or will not be cancelled."""
    worker.upkeep.leave()
    os._exit(1)


def run_workers(app: "App", settings: WorkerSettings, count: int) -> int:
    """Fork `count` workers. The first that fails stops the rest, and gives the exit code."""
    children: dict[int, int] = {}

    def stop(grace: float | None) -> None:
        for pid in list(children):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM if grace is None else signal.SIGQUIT)

    signal.pthread_sigmask(signal.SIG_BLOCK, fork.STOPS)
    on_stop_signals(stop)
    if settings.health:
        settings.health.expect(count)
    for row in range(count):
        pid, line = fork.fork(partial(run_worker, app, replace(settings, health_row=row), supervised=True))
        children[pid] = line
    signal.pthread_sigmask(signal.SIG_UNBLOCK, fork.STOPS)
    failure = 0
    while children:
        pid, status = os.waitpid(-1, os.WNOHANG if settings.health else 0)
        if settings.health and not pid:
            time.sleep(min(settings.health.tend(), 0.5))
        if pid not in children:
            continue
        fork.cut(children.pop(pid))
        code = os.waitstatus_to_exitcode(status)
        if code and not failure:
            log.error("The worker with pid %d died: %s. Stopping the rest", pid, fork.describe_exit(code))
            failure = code if code > 0 else 128 - code
            stop(None)
    return failure
