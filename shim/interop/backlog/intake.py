"""A standalone worker takes in what waits in Celery's Redis lists, for the queues that it serves."""

import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from shim.core.errors import BrokerError
from shim.interop import redis_url
from shim.interop.backlog.redis_lists import CeleryLists
from shim.interop.protocols import CeleryApp
from shim.interop.worker.beside import run_beside

if TYPE_CHECKING:
    from shim.interop.worker.life import WorkerLife

_SOONEST, _LATEST = 0.02, 2.0
_RECOVER_EVERY = 5.0
_AFTER_ERROR = 10.0
_TURN = 0.5  # The worker may have stopped or changed its queues by then.

log = logging.getLogger("shim.handover")


def serve(worker: "WorkerLife") -> None:
    if not redis_url.is_redis(redis_url.broker_url(worker.app.conf)):
        return
    intake = Intake(worker.app)
    for pattern in worker.queue_patterns.patterns:
        log.warning(
            "Messages that Celery sent are taken only from the queues in task_queues that %r matches, since "
            "any list in Redis could match. Move any others with: shim drain -Q NAME",
            pattern,
        )
    # A burst worker's slots would otherwise find nothing, and end.
    while worker.burst and not intake.step(worker.served_queues()):
        pass
    run_beside(worker, "intake of Celery's backlog", intake.step)


class Intake:
    def __init__(self, app: CeleryApp) -> None:
        self._lists = CeleryLists(app)
        self._pause = _LATEST
        self._recover_at = 0.0
        self._taken = 0

    def step(self, queues: Sequence[str]) -> float:
        """Return the seconds until it is worth looking again, which are few while messages keep coming."""
        try:
            if self._lists.has_any(queues) and self._take(queues):
                self._pause = _SOONEST
                return 0.0
        except BrokerError as error:
            log.warning("Cannot look for messages in Celery's queues: %s", error)
            return _AFTER_ERROR
        self._pause = min(self._pause * 1.25, _LATEST)
        if self._taken and self._pause == _LATEST:
            log.info("Took %d messages from Celery's queues", self._taken)
            self._taken = 0
        return self._pause

    def _take(self, queues: Sequence[str]) -> int:
        if time.monotonic() >= self._recover_at:
            if self._lists.may_recover():
                self._lists.recover(queues)
            self._recover_at = time.monotonic() + _RECOVER_EVERY
        taken, until = 0, time.monotonic() + _TURN
        for _, counts in self._lists.batches(queues):
            taken += counts.total()
            if time.monotonic() > until:
                break
        self._taken += taken
        return taken
