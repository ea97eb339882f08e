"""The `Heart` bootstep."""

import os
from typing import Any

from shim.compat import bootsteps, signals
from shim.compat.worker import state

INTERVAL = 2.0


class Heart(bootsteps.StartStopStep):
    """Sends `worker-online`, `worker-heartbeat` and `worker-offline`, and the `heartbeat_sent` signal."""

    def __init__(
        self, c: Any, without_heartbeat: bool = False, heartbeat_interval: float | None = None, **kwargs: Any
    ) -> None:
        self.enabled = not without_heartbeat
        self.interval = float(heartbeat_interval or INTERVAL)
        self.eventer = c.event_dispatcher
        self._worker = c.controller
        c.heart = self

    def start(self, c: Any) -> None:
        self.send("worker-online")
        self._worker.every(self._beat)

    def stop(self, c: Any) -> None:
        self.send("worker-offline")

    def _beat(self) -> float:
        signals.heartbeat_sent.send(sender=self)
        self.send("worker-heartbeat")
        return self.interval

    def send(self, type: str) -> None:
        active = sum(bool(slot.board.job) for slot in self._worker.pool.supervisor.slots)
        processed = self._worker.tally.totals().total() + active
        load = [round(load, 2) for load in os.getloadavg()]
        self.eventer.send(
            type, freq=self.interval, active=active, processed=processed, loadavg=load, **state.SOFTWARE_INFO
        )
