"""What a worker does besides jobs: tend its keeper, fire cron, and obey commands and revokes.

It has no thread of its own. A supervisor steps it from its loop, and a lone worker from a thread.
"""

import math
import os
import socket
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from shim.core.api.cron import Ticker
from shim.core.errors import AccessDenied, BrokerError, ConfigError
from shim.core.logs import log
from shim.core.model.delivery import Fate
from shim.core.ops import leases, lines, queries, transitions
from shim.core.redis.reconnect import PAUSE, log_outage
from shim.core.worker.beside import Chores
from shim.core.worker.control import ControlListener
from shim.core.worker.history_writer import adopt_journals
from shim.core.worker.keeper.handle import Keeper
from shim.core.worker.letter_trimmer import LetterTrimmer
from shim.core.worker.settings import WorkerSettings

if TYPE_CHECKING:
    from shim.core.api.app import App

Duty = Callable[[], float]
"""Does its work, and returns the seconds until it wants to again."""

# A job that was claimed just before a fence may not yet have begun when the worker learns of it.
_SECOND_LOOK = 0.5
_ADOPT_INTERVAL = 30.0


class Upkeep:
    def __init__(
        self,
        app: "App",
        settings: WorkerSettings,
        on_revoked: Callable[[str, bytes, int], None],
        on_fenced: Callable[[float], None] = lambda at: None,
        **info: Any,
    ) -> None:
        """`on_revoked(consumer, key, signal)` is called at each check for a running job that must stop.

        `on_fenced(at)` says that the jobs which were claimed before then, by Redis's clock, are lost.
        """
        self.app = app
        self.name = settings.label()
        self.id = f"{self.name}-{os.getpid()}-{os.urandom(3).hex()}"
        self.queues = settings.served(app)
        self.lease = settings.lease_seconds()
        self.info = {"host": socket.gethostname(), "pid": os.getpid(), **info, **settings.info}
        self.control = ControlListener(app.store, self.id, self.name, self.check_in)
        stuck_after = settings.stuck_seconds()
        self.vitals = settings.health.vitals(settings.health_row, stuck_after) if settings.health else None
        self.keeper = Keeper(app.store, self.id, self.lease, self.vitals)
        self.in_order = settings.queue_order != "in turn"
        self._queue_order = settings.queue_order
        self._trimmer = LetterTrimmer(app)
        self._chores = Chores(app, forks=info.get("pool") == "prefork")
        self._burst = settings.burst
        self._answers_commands = settings.control
        self._schedules = app.schedules if settings.cron else {}
        self._on_revoked = on_revoked
        self._on_fenced = on_fenced
        self._duties: dict[Duty, float] = {}
        self._recovered: deque[str] = deque(maxlen=1000)
        self._clock_offset = self._check_after = self._fenced_at = 0.0
        transitions.format_queues(self.queues)
        if self.vitals:
            app.store.link.while_waiting = self.vitals.waiting_for_redis
            self.add_duty(self.vitals.beat)
            self.add_duty(self.vitals.port.tend)

    def add_duty(self, duty: Duty, delay: float = 0.0) -> None:
        self._duties[duty] = time.monotonic() + delay

    def start(self) -> bool:
        """Join the fleet. False if Redis is away, and it is worth trying again."""
        if self.vitals:
            self.vitals.port.tend()
        try:
            _require_no_eviction(self.app.store.server_info())
            if not self._answers_commands:
                self.control.commands.clear()
            self.control.open()
            self.info["started"] = self.app.store.run(queries.now())
            # Redis may be full or a count corrupt, and the timers also come due by themselves.
            with suppress(BrokerError, ValueError):
                self.app.store.run(lines.migrate())
            self.register()
            self.add_duty(self._check, self._check())
            self.add_duty(self._adopt_journals)
        except BrokerError as error:
            if self._burst or isinstance(error, AccessDenied):
                raise
            log_outage(error)
            return False
        self.add_duty(self._trimmer.step)
        for name, schedule in self._schedules.items():
            fire = self._cron_duty(Ticker(self.app.tasks[name], schedule))
            if self._burst:
                # A burst worker fires only what is due now, or its own ticks could keep it from draining.
                fire()
            else:
                self.add_duty(fire)
        self.keeper.start()
        self.add_duty(self.keeper.tend)
        if self._burst:
            self._chores.run_once()
        else:
            self.add_duty(self._chores.look_after)
        return True

    def register(self, queues: Sequence[str] | None = None) -> None:
        """Publish `info`, the tasks' rules and the served queues, which all its consumers then follow."""
        queues = self.queues if queues is None else queues
        queues = list(dict.fromkeys(sorted(queues) if self._queue_order == "by name" else queues))
        tasks = sorted({*self.app.tasks, *self.info.get("tasks", ())})
        entry = {**self.info, "name": self.name, "lease": self.lease, "tasks": tasks}
        description = {**entry, "commands": sorted(self.control.commands)}
        self.app.store.run(lines.publish(self.id, self.lease, self.app.rules()))
        self.app.store.run(leases.register_worker(self.id, self.lease, queues, description))
        self.queues = queues

    def step(self) -> float:
        """Do what is due. Returns how long to wait, unless the control socket becomes readable first."""
        self.control.read()
        for duty, due in self._duties.copy().items():
            if due <= time.monotonic():
                try:
                    self.add_duty(duty, duty())
                except BrokerError as error:
                    log_outage(error)
                    self.add_duty(duty, PAUSE)
                    break
        wait = max(min(self._duties.values()) - time.monotonic(), 0.0)
        return wait if self.control.subscription else min(wait, PAUSE)

    def check_in(self, seconds: float = 0.0) -> None:
        """Check early, to learn of revoked jobs."""
        self._check_after = seconds
        self.add_duty(self._check, seconds)

    def _check(self) -> float:
        standing = self.app.store.run(leases.standing(self.id))
        self._clock_offset = standing.now - time.monotonic()
        self.app.store.check_format(standing.stored_format)
        if standing.fenced_at and standing.fenced_at != self._fenced_at:
            self._fenced_at = standing.fenced_at
            log.warning("This worker was silent for too long, and its jobs were recovered. Stopping them")
            self._on_fenced(standing.fenced_at)
            self.add_duty(self._stop_lost_jobs, _SECOND_LOOK)
        if standing.lease_left is None:
            self.register()
        elif standing.lease_left < self.lease / 2:
            # Registering starts a new lease, which gives the keeper or its successor time.
            self.register()
            self.keeper.note_miss()
        for consumer in standing.consumers.intersection(self._recovered):
            # A failover has undone its recovery, and under this lease nobody else would reap it.
            self.recover(consumer, Fate.LOST)
        self._check_after = self.keeper.interval
        for stop in standing.stops:
            self._on_revoked(*stop)
        return self._check_after

    def _stop_lost_jobs(self) -> float:
        self._on_fenced(self._fenced_at)
        return math.inf

    def _adopt_journals(self) -> float:
        # Readers count these meanwhile, so a Redis that is full or away costs nothing.
        with suppress(BrokerError):
            self.app.store.run(adopt_journals())
        return _ADOPT_INTERVAL

    def _cron_duty(self, ticker: Ticker) -> Duty:
        def fire() -> float:
            try:
                # The wait is short, since the offset from Redis's clock may change.
                return min(ticker.fire_if_due(time.monotonic() + self._clock_offset), 60.0)
            except BrokerError:
                raise
            except Exception:
                log.exception("A cron task could not be enqueued")
                return 10.0

        return fire

    def recover(self, consumer: str, fate: Fate, detail: str = "") -> int:
        """Fence one of this worker's consumers, and put back its jobs. Returns how many."""
        count = self.app.store.run(leases.recover(self.id, consumer, fate, detail))
        self._recovered.append(consumer)
        return count

    def set_leaving(self, is_leaving: bool) -> None:
        """A worker that is leaving and owes nothing waits out one timeout in all."""
        outage = self.app.store.link.outage
        if is_leaving and not outage.leaving_since:
            # A check now makes this timeout run beside those of the consumers, and not after them.
            self.check_in()
        outage.set_leaving(is_leaving)

    def leave(self) -> None:
        """Give up the lease. Jobs that are still running come back as stopped."""
        self.control.close()
        self._chores.stop()
        try:
            if left := self.app.store.run(leases.recover(self.id, None, Fate.STOPPED)):
                log.warning("Stopped %d running jobs. Each follows its recovery policy", left)
            if "stop" in self.control.obeyed:
                self.control.reply(self.id, "")
            self._trimmer.finish()
        except BrokerError as error:
            log.warning("%s Another worker will recover this one's jobs when its lease ends.", error)
        finally:
            self.keeper.dismiss()


def _require_no_eviction(server: dict[str, str]) -> None:
    policy = server.get("maxmemory_policy", "")
    allowed = os.environ.get("SHIM_ALLOW_EVICTION", "").strip().lower() in ("1", "true", "yes", "on")
    if policy.startswith("allkeys-") and server.get("maxmemory", "0") != "0" and not allowed:
        raise ConfigError(
            f"Redis has maxmemory-policy {policy}, so it would delete waiting jobs when full. "
            "Set it to noeviction, or accept the risk with SHIM_ALLOW_EVICTION=1."
        )
