"""Celery's side of the turns that a queue with one slot on each side takes.

A call waits for its turn before the pool gets it, so it is not yet acknowledged and its time limit has not
begun. A thread does all the talking to Redis, since the solo pool runs tasks in the consumer's loop.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from celery import signals
from celery.worker import state
from celery.worker.consumer import Consumer
from celery.worker.request import Request

from shim.bridge.ops import presence, turns
from shim.core.errors import BrokerError
from shim.core.interface.queue import fleet, queries

# After an outage, a live worker is off the roster until it has renewed its lease.
_ABSENT_LOOKS = 6
_FIRST_LOOK = 2.0

log = logging.getLogger("shim.bridge")


class CeleryTurns:
    def __init__(self, consumer: Consumer) -> None:
        self._consumer, self._name = consumer, consumer.hostname
        self._hand_over, consumer.on_task_request = consumer.on_task_request, self._on_request
        self._thread = threading.Thread(target=self._run, name="shim-turns", daemon=True)
        self._wake, self._looked = threading.Event(), threading.Event()
        self._waiting: deque[Request] = deque()
        self._notice: turns.Notice | None = None
        self._partners: set[str] = set()
        self._absent_looks = 0
        self._untracked_until: float | None = None
        """A job that shim's side started before this time may have taken no turn."""
        self._contact_at = -math.inf
        self._has_turn = self._is_granted = self._is_shim_busy = self._is_ticking = self._has_ended = False

    def start(self) -> None:
        most = getattr(self._consumer.controller, "max_concurrency", None) or self._consumer.pool.limit
        if most == 1 and self._thread.ident is None:  # The consumer starts its steps again on a reconnect.
            signals.worker_shutdown.connect(self._leave, weak=False)
            self._thread.start()
            self._looked.wait(_FIRST_LOOK)

    def connection_ended(self) -> None:
        """The broker will deliver the waiting calls again, and Celery clears its timer."""
        self._waiting.clear()
        self._is_ticking = False

    def _leave(self, **_: object) -> None:
        self._has_ended = True
        self._wake.set()
        self._thread.join(turns.FRESH_FOR)

    # These run in the consumer's loop.

    def _on_request(self, request: Request) -> None:
        self._waiting.append(request)
        if self._partners:
            self._wake.set()
        if not self._is_ticking:
            self._tick()

    def _tick(self) -> None:
        self._is_ticking = False
        while self._waiting and (self._is_granted or not self._must_wait()):
            request = self._waiting.popleft()
            self._is_granted = False
            self._hand_over(request)
        if self._waiting and not self._is_ticking:
            self._is_ticking = True
            self._consumer.timer.call_after(turns.POLL_EVERY, self._tick)

    def _must_wait(self) -> bool:
        """In an outage shim's side starts nothing, so Celery's goes on, unless a job was running there."""
        is_away = time.monotonic() - self._contact_at > turns.FRESH_FOR
        return bool(self._partners) and (self._is_shim_busy or not is_away)

    # These run in the thread.

    def _is_busy(self) -> bool:
        return bool(state.active_requests) or len(state.reserved_requests) > len(self._waiting)

    def _run(self) -> None:
        look_at = 0.0
        while not self._has_ended:
            try:
                if time.monotonic() >= look_at:
                    self._look()
                    look_at = time.monotonic() + (turns.POST_EVERY if self._notice else presence.RENEW_EVERY)
                self._pass_turn()
                is_active = self._has_turn or (self._partners and self._waiting)
                pause = turns.POLL_EVERY if is_active else look_at - time.monotonic()
            except Exception as error:
                if not isinstance(error, BrokerError):  # The housekeeper reports an outage.
                    log.exception("Taking turns with shim's worker failed, and will be tried again")
                look_at, pause = 0.0, turns.POST_EVERY
            self._looked.set()
            self._wake.wait(pause)
            self._wake.clear()
        if self._notice:
            with suppress(BrokerError):
                self._consumer.app.native.store.run(turns.withdraw(self._name))

    def _look(self) -> None:
        run = self._consumer.app.native.store.run
        if not (queues := self._own_queues()):
            if self._notice:
                run(turns.withdraw(self._name))
            self._notice, self._partners, self._has_turn = None, set(), False
            return
        members = [member for member in run(fleet.roster()) if any(name in member.served for name in queues)]
        shared = {queue: found for queue in queues if (found := _single_slot(members, queue))}
        partners, holder = set().union(*shared.values()), run(turns.holder(self._name))
        self._is_shim_busy = holder not in (None, turns.CELERY)
        live = {member.id for member in members}
        is_absent = self._is_shim_busy and holder not in live
        self._absent_looks = self._absent_looks + 1 if is_absent else 0
        if holder and self._absent_looks > _ABSENT_LOOKS:
            run(turns.release(self._name, holder))
        elif holder and self._is_shim_busy:
            partners.add(holder)
        is_new = bool(partners - self._partners)
        if is_new:
            self._untracked_until = math.inf
        self._partners = partners
        self._has_turn = holder == turns.CELERY
        if partners and self._is_busy():  # Calls that the pool got without a turn need one now.
            run(turns.seize(self._name, turns.CELERY))
            self._has_turn = True
        asked_at = time.monotonic()
        self._notice = turns.Notice(run(queries.now()), queues, sorted(live), sorted(shared))
        run(turns.post(self._name, self._notice))
        if self._untracked_until == math.inf:
            self._untracked_until = run(queries.now()) + turns.POST_EVERY
        self._contact_at = asked_at

    def _own_queues(self) -> list[str]:
        consumer = self._consumer
        workers = consumer.app.native.store.run(presence.celery_workers())
        others = {queue for worker in workers if worker.name != self._name for queue in worker.queues}
        return sorted(consumer.app.amqp.queues.consume_from.keys() - others)

    def _pass_turn(self) -> None:
        run = self._consumer.app.native.store.run
        self._is_granted &= bool(self._waiting)
        if self._is_granted or self._is_busy():
            return
        if self._has_turn:
            run(turns.release(self._name, turns.CELERY))
            self._has_turn = False
        if self._partners and self._waiting and not self._has_untracked_job():
            self._is_granted = self._has_turn = run(turns.take(self._name, turns.CELERY))
            self._is_shim_busy = not self._has_turn

    def _has_untracked_job(self) -> bool:
        if (until := self._untracked_until) is None:
            return False
        run = self._consumer.app.native.store.run
        if run(queries.now()) < until:
            return True
        shared = self._notice.shared if self._notice else ()
        jobs = (job for worker in self._partners for job in run(queries.running(worker)))
        if any(started < until and delivery.queue in shared for _, started, delivery in jobs):
            return True
        self._untracked_until = None
        return False


def _single_slot(members: Sequence[fleet.Member], queue: str) -> set[str]:
    """The ids of shim's one bridged worker on the queue, if it has one slot. A restart may leave it two."""
    serving = [member for member in members if queue in member.served]
    is_single = len({member.name for member in serving}) == 1 and all(
        member.info.get("takes_turns") for member in serving
    )
    return {member.id for member in serving} if is_single else set()
