"""The prefork pool, and what its children do as they begin and end."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import billiard

from shim.core.interface.pools import ProcessSlot, cpython
from shim.interop.worker.channel import ParentChannel
from shim.interop.worker.pools import BasePool
from shim.interop.worker.reporters import flush_reporters, start_reporters
from shim.interop.worker.signal_relay import SignalRelay

if TYPE_CHECKING:
    from shim.core.interface.pools import SlotSettings, WorkerSettings
    from shim.interop.worker.library import WorkerLibrary
    from shim.interop.worker.life import WorkerLife
    from shim.interop.worker.protocols import WorkerApp


class PreforkPool(BasePool):
    name = "prefork"
    slot_class = ProcessSlot
    forks = True
    _children_started = 0

    def __init__(self, worker: WorkerLife, settings: WorkerSettings) -> None:
        super().__init__(worker, settings)
        self._channel = ParentChannel()
        self._relay = SignalRelay(worker, partial(self._channel.call, "send a signal"))
        self._channel.functions = {
            "send a signal": self._relay.send,
            "read the overrides": worker.overrides.snapshot,
        }

    def running(self) -> contextlib.AbstractContextManager[object]:
        return self._channel.serving(self.supervisor.readers)

    def slot_settings(self) -> SlotSettings:
        return replace(
            super().slot_settings(),
            max_jobs=self.worker.max_tasks_per_child,
            max_memory=self.worker.max_memory_per_child,
            before_start=self._before_fork,
            before_job=self._before_job,
        )

    def note_receivers(self) -> None:
        overrides, wanted = self.worker.overrides, self._relay.with_receivers()
        if wanted != overrides.current.relayed_signals:
            overrides.publish(replace(overrides.current, relayed_signals=wanted))

    def _before_fork(self) -> None:
        self._children_started += 1
        self.worker.job_counts.make_room(len(self.supervisor.slots) + 1)
        self.worker.library.signals.worker_before_create_process.send(sender=self)
        self.note_receivers()

    def _before_job(self) -> None:
        overrides = self.worker.overrides
        if overrides.is_stale() and (latest := self._channel.call("read the overrides")):
            overrides.adopt(*latest)
            self._relay.relay(overrides.current.relayed_signals)

    @contextlib.contextmanager
    def slot_life(self, index: int) -> Iterator[None]:
        worker = self.worker
        _pose_as_pool_process(self._children_started, index)
        self._relay.drop_inherited_receivers()
        self._relay.relay(worker.overrides.current.relayed_signals)
        worker.job_counts.use_row(index)
        worker.on_child_started(index)
        self.start_child()
        exitcode = 1
        try:
            yield
            exitcode = 0
        finally:
            self.end_child(exitcode)

    def start_child(self) -> None:
        start_child(self.worker.library, self.app, self.worker.hostname)

    def end_child(self, exitcode: int) -> None:
        end_child(self.worker.library, os.getpid(), exitcode, self.worker.hostname)

    @property
    def info(self) -> dict[str, object]:
        worker = self.worker
        return {
            **super().info,
            "processes": [slot.pid for slot in self.supervisor.slots],
            "max-tasks-per-child": worker.max_tasks_per_child or "N/A",
            "timeouts": (worker.soft_time_limit or 0, worker.time_limit or 0),
        }


def _pose_as_pool_process(number: int, index: int) -> None:
    """Do what billiard does in a new process. It has no public way to do so after a plain fork."""
    # `logging` takes %(processName)s from multiprocessing, and applications read `_identity`.
    for process in (billiard.current_process(), multiprocessing.current_process()):
        process.name = f"ForkPoolWorker-{number}"
        vars(process).update(_identity=(number,), index=index)
    # A library that prompts must fail, and not wait for ever on the pipe that a process manager gave.
    sys.stdin = open(os.devnull)  # noqa: SIM115
    # kombu, Celery and others drop their inherited connections in these hooks.
    cpython.run_after_fork_hooks()


def start_child(library: WorkerLibrary, app: WorkerApp, hostname: str) -> None:
    library.set_task_join_will_block(True)
    app.set_current()
    app.set_default()
    library.platforms.set_mp_process_title("celeryd", hostname=hostname)
    start_reporters()
    app.loader.init_worker_process()
    library.signals.worker_process_init.send(sender=hostname)


def end_child(library: WorkerLibrary, pid: int, exitcode: int, hostname: str | None) -> None:
    library.signals.worker_process_shutdown.send(sender=hostname, pid=pid, exitcode=exitcode)
    flush_reporters()
