"""What a Celery worker tells the core about itself. It is done on the side, so an outage stalls no task."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

from celery import signals, states

from shim.bridge.ops import presence, rollback, routes
from shim.bridge.ops.rollout.unattended import Unattended
from shim.core.errors import BrokerError
from shim.core.interface.queue import Add, distribution, transitions

if TYPE_CHECKING:
    from celery import Task
    from celery.worker.consumer import Consumer

    from shim.bridge.protocols import BridgedApp

_TOTALS_LIFE = 7 * 86400.0
_ABANDONED_AFTER = 30.0
# These count as on shim's side. A failure has a signal of its own, which a lost or killed child's also sends.
_ENDINGS = {states.SUCCESS: "succeeded", states.IGNORED: "succeeded", states.RETRY: "retried"}

log = logging.getLogger("shim.bridge")


class Housekeeper:
    def __init__(self, consumer: Consumer) -> None:
        self._consumer, self._app = consumer, consumer.app
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, name="shim-bridge", daemon=True)
        self._rollouts = Unattended(self._app)
        self._just_acknowledged: list[str] = []
        self._acknowledged: list[str] = []

    def start(self) -> None:
        if self._thread.ident is None:  # The consumer starts its steps again after each reconnect.
            self._thread.start()
            self._rollouts.start()

    def acknowledged(self, mark: str) -> None:
        self._just_acknowledged.append(mark)

    def connection_ended(self) -> None:
        """The last acknowledgements may not have arrived, so their marks keep their whole life."""
        self._just_acknowledged, self._acknowledged = [], []

    def leave(self) -> None:
        self._ended.set()
        self._rollouts.stop()
        with suppress(BrokerError):
            self._app.native.store.run(presence.renew(self._describe(), leaving=True))

    def _describe(self) -> presence.Server:
        app = self._app
        return presence.Server(
            self._consumer.hostname, list(app.amqp.queues.consume_from), list(app.tasks), "celery"
        )

    def _run(self) -> None:
        copy = None
        while not self._ended.is_set():
            # An AMQP acknowledgement has no reply. A connection that outlives it by a round has delivered it.
            settled, self._acknowledged, self._just_acknowledged = (
                self._acknowledged,
                self._just_acknowledged,
                [],
            )
            try:
                self._app.native.store.run(presence.renew(self._describe()))
                copy = copy or routes.Copy(self._app.native.store)
                copy.sync()
                self._app.shim_bridge.mover.acknowledged(settled)
                rollback.finish_interrupted(self._app, older_than=_ABANDONED_AFTER)
            except Exception as error:
                log.warning("The bridge's housekeeping failed, and will be tried again: %s", error)
            self._ended.wait(presence.RENEW_EVERY)


class _EndingCounts:
    """The counts are sent within a second. A killed process loses that second, as a shim worker's does."""

    def __init__(self, app: BridgedApp) -> None:
        self._app = app
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()

    def start(self, sender: Task, **_: object) -> None:
        if sender.app is self._app and not sender.request.is_eager:
            sender.request.shim_started = time.monotonic()

    def end(self, sender: Task, state: str | None = None, **_: object) -> None:
        if (started := getattr(sender.request, "shim_started", None)) is None:
            return
        self._count(f"{sender.name}\trun\t{distribution.bucket_of(time.monotonic() - started)}")
        if state in _ENDINGS:
            self._count(f"{sender.name}\t{_ENDINGS[state]}")

    def fail(self, sender: Task, **_: object) -> None:
        if sender.app is self._app and not sender.request.is_eager:
            self._count(f"{sender.name}\tfailed")

    def _count(self, field: str) -> None:
        with self._lock:
            if not self._counts:
                timer = threading.Timer(1.0, self.send)
                timer.daemon = True
                timer.start()
            self._counts[field] += 1

    def send(self, **_: object) -> None:
        with self._lock:
            counts, self._counts = self._counts, Counter()
        if added := [
            Add(presence.CELERY_TOTALS, field, count, _TOTALS_LIFE) for field, count in counts.items()
        ]:
            with suppress(BrokerError):
                self._app.native.store.run(transitions.enqueue(added))


def count_endings(app: BridgedApp) -> None:
    """Call it before the pool forks."""
    counts = _EndingCounts(app)
    os.register_at_fork(after_in_child=counts.reset)
    signals.task_prerun.connect(counts.start, weak=False)
    signals.task_postrun.connect(counts.end, weak=False)
    signals.task_failure.connect(counts.fail, weak=False)
    for signal in (signals.worker_process_shutdown, signals.worker_shutdown):
        signal.connect(counts.send, weak=False)
