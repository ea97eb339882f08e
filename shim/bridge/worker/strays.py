"""A bridged worker takes the calls that are routed to shim, but wait in Celery's broker with no worker.

A sender that cannot read the routes sends there, as does one without the bridge. Celery's workers forward
such calls, so this acts only on the queues that none of them serves.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from shim.bridge.ops import broker, presence, routes
from shim.bridge.ops.backlogs import Backlogs
from shim.core.errors import BrokerError
from shim.core.interface.queue import BATCH, transfer
from shim.interop import durability, redis_url
from shim.interop.backlog.mover import MARK_LIFE
from shim.interop.protocols import CeleryApp

_SYNC_EVERY = routes.CACHE_LIFE / 2
_LOOK_EVERY = 2.0
_LOOK_ELSEWHERE_EVERY = 5.0  # A look at RabbitMQ opens a connection, and SQS bills for one.
_AFTER_ERROR = 10.0
_SENDERS_RECOVER_IN = 2.5
_ONE_SEARCH_IN = 10.0
_ABANDONED_AFTER = 30.0

log = logging.getLogger("celery.worker")


@dataclass
class _Queue:
    left: int = 0
    """How many messages the last search of a Redis queue left for Celery."""
    search_at: float = 0.0
    """A search is owed after an outage, when senders had no routes. A new worker may have missed one."""
    saw_outage: bool = False
    unattended_since: float = math.inf
    is_abandoned: bool = False
    """Celery has shown no sign for so long that tasks with no route are taken too."""


class Strays:
    def __init__(self, app: CeleryApp, worker: str) -> None:
        self._app, self._worker = app, worker
        self._served: Sequence[str] = ()
        self._copy = routes.Copy(app.native.store)
        self._queues: dict[str, _Queue] = defaultdict(_Queue)
        self._synced_at = self._look_at = -math.inf
        self._was_away = self._is_failing = False

    @cached_property
    def _backlogs(self) -> Backlogs:
        return Backlogs(self._app)

    def step(self, served: Sequence[str]) -> float:
        """Return the seconds until the next step."""
        self._served = served
        try:
            self.sync()
        except BrokerError:  # The worker reports its own Redis's outage.
            self._was_away = True
            return _SYNC_EVERY
        has_broker = redis_url.scheme(redis_url.broker_url(self._app.conf)) not in ("", "memory")
        if has_broker and time.monotonic() >= self._look_at:
            self._look_at = self._look() + time.monotonic()
        return 2 * _SYNC_EVERY

    def sync(self) -> None:
        before, self._synced_at = self._copy.routes, time.monotonic()
        self._copy.sync()
        has_changed = self._copy.routes.digest != before.digest
        for name in self._served:
            if self._was_away or self._copy.was_lost:
                self._queues[name].saw_outage = True
                self._look_at = self._queues[name].search_at = time.monotonic() + _SENDERS_RECOVER_IN
            if has_changed:
                self._queues[name].left = 0
        self._was_away = False

    def _look(self) -> float:
        app, started = self._app, time.monotonic()
        try:
            known = app.native.store.run(presence.celery_workers(dead_too=True))
            live = app.native.store.run(presence.celery_workers()) if known else []
            attended = {queue for worker in live for queue in worker.queues}
            names = [name for name in self._served if name not in attended]
            is_over = not self._copy.routes.need_celery
            for name, backlog in self._backlogs.measure(names, with_held=is_over).items():
                self._look_at_queue(name, backlog, is_celery_known=bool(known))
        except Exception as error:
            if not self._is_failing:
                log.warning("Cannot look for calls in Celery's queues: %s", error)
            self._is_failing = True
            return _AFTER_ERROR
        self._is_failing = False
        pause = _LOOK_EVERY if broker.is_redis(app) else _LOOK_ELSEWHERE_EVERY
        # Celery's own backlog may be long, and reading it again must stay a small part of the time.
        is_long = any(queue.left > BATCH for queue in self._queues.values())
        return pause + 10 * (time.monotonic() - started) * is_long

    def _look_at_queue(self, name: str, backlog: broker.Backlog, is_celery_known: bool) -> None:
        queue, table, now = self._queues[name], self._copy.routes, time.monotonic()
        queue.left = min(queue.left, backlog.waiting)
        # Redis may have lost the routes while every worker was down. Nothing then says that Celery has gone.
        if is_celery_known or table.routed_at or table.patterns or backlog.has_consumer:
            queue.unattended_since, queue.is_abandoned = math.inf, False
        else:
            queue.unattended_since = min(queue.unattended_since, now) if backlog.waiting else math.inf
        if not backlog.waiting:
            return
        is_overdue = queue.unattended_since < now - _ABANDONED_AFTER
        if is_overdue and not queue.is_abandoned and not durability.refusal(self._app):
            queue.left, queue.is_abandoned = 0, True
        if broker.is_redis(self._app):
            if backlog.waiting > queue.left:
                queue.left = self._search(name, queue.is_abandoned)
        else:
            self._search_sparingly(name, queue, backlog)

    def _search_sparingly(self, name: str, queue: _Queue, backlog: broker.Backlog) -> None:
        """Here each read of a message counts towards a delivery limit, past which the broker discards it."""
        run, table = self._app.native.store.run, self._copy.routes
        has_leftovers = f"strays:{name}:left:{table.digest}:{queue.is_abandoned}"
        expects_all = queue.is_abandoned or not table.need_celery
        is_due = expects_all and not run(transfer.is_marked(has_leftovers))
        if time.monotonic() >= queue.search_at and not backlog.has_consumer:
            is_due |= self._is_first_to_search(name, queue.saw_outage)
            queue.search_at = math.inf
        if is_due and (left := self._search(name, queue.is_abandoned)) and expects_all:
            run(transfer.claim_mark(has_leftovers, self._worker, MARK_LIFE))
            log.warning(
                "Celery's queue %s has %d messages that are not for shim, so it will be searched only after "
                "an outage. Start a Celery worker for it, or run `shim drain --follow`.",
                name,
                left,
            )

    def _is_first_to_search(self, name: str, saw_outage: bool) -> bool:
        """One worker searches for each outage. Those that saw none share one for each run of Redis."""
        store = self._app.native.store
        run_id = store.server_info().get("run_id", "").strip()
        is_new = store.run(transfer.claim_mark(f"strays:{name}:{run_id}", self._worker, MARK_LIFE))
        if saw_outage:
            return store.run(transfer.claim_mark(f"strays:{name}", self._worker, _ONE_SEARCH_IN))
        return is_new

    def _search(self, name: str, is_abandoned: bool) -> int:
        """Return how many messages were left."""

        def is_wanted(headers: Mapping[str, object]) -> bool:
            if time.monotonic() > self._synced_at + _SYNC_EVERY:  # A rollback counts on fresh routes.
                self.sync()
            table, task = self._copy.routes, str(headers["task"])
            if table.share(task).reason != "default":
                return table.goes_to_shim(headers, name)
            return is_abandoned or (routes.is_built_in(task) and not table.need_celery)

        counts = self._backlogs.search(name, is_wanted)
        if counts["moved"]:
            log.warning(
                "Took %d calls that no Celery worker was taking from its queue %s", counts["moved"], name
            )
        return counts["left"]
