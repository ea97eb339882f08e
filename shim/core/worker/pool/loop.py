"""The loop of one slot: get a job, run it, and get the next."""

import resource
import sys
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shim.core.errors import BrokerError
from shim.core.logs import log
from shim.core.model.outcome import Outcome
from shim.core.ops import claims
from shim.core.redis.reconnect import PAUSE, log_outage
from shim.core.worker.attempt import Attempt
from shim.core.worker.consumer import Consumer
from shim.core.worker.execute import execute
from shim.core.worker.pool.host import SlotHost, finish
from shim.core.worker.pool.shared_state import SlotState, mark

if TYPE_CHECKING:
    from shim.core.worker.upkeep import Upkeep

AsyncScope = Callable[[], AbstractAsyncContextManager[object]]

DRAINED = 75
"""The exit code of a burst slot that found nothing more to do."""

# Redis ends a block only on its own tick, ten times a second, so shorter waits are slept here.
_TICK = 0.1
_NAP = 0.02


class Woken(BaseException):
    """Raised by a signal handler to end a sleep."""


@dataclass
class SlotSettings:
    max_jobs: int | None = None
    max_memory: int | None = None
    """In KiB of resident memory. A slot past either limit ends after its job, and is replaced."""
    context: Callable[[int], AbstractContextManager[object]] = lambda index: nullcontext()
    """Wraps the life of each slot, inside its process or thread."""
    async_scope: AsyncScope = nullcontext
    """Where slots share an event loop, it surrounds each coroutine of a job."""
    before_start: Callable[[], object] = lambda: None
    """Called in the supervisor, before each slot starts."""
    before_job: Callable[[], object] | None = None
    after_job: Callable[[Attempt, Outcome], object] | None = None


class SlotLoop:
    """A subclass says where the jobs come from, and where their outcomes go."""

    def __init__(self, host: SlotHost, state: SlotState, settings: SlotSettings) -> None:
        self.host = host
        self.state = state
        self.sleeping = False
        self.abandoned = False
        """Set for a thread that was given up on. It neither settles nor claims again."""
        self.run_attempt: Callable[[Attempt], None] = self._run
        """A slot may wrap this, to choose where each attempt runs."""
        self._settings = settings

    def run(self, index: int) -> int:
        with self._settings.context(index), self.host.lifespan():
            while self.state.hold and not self.state.stop:
                time.sleep(0.002)
            drained = self._work()
            self.state.idle_since = self.state.idle_since or time.monotonic()
        return DRAINED if drained else 0

    def wake(self) -> None:
        """From another thread: end the slot's sleep."""
        raise NotImplementedError

    def _work(self) -> bool:
        """Run jobs until the slot is to end, and see them settled. True if the queues were drained."""
        raise NotImplementedError

    def _settle(self, attempt: Attempt, outcome: Outcome) -> None:
        raise NotImplementedError

    def _run(self, attempt: Attempt) -> None:
        state, settings = self.state, self._settings
        state.claimed_at = attempt.claimed_at
        state.idle_since, state.job = 0, mark(attempt.delivery.key)
        if settings.before_job:
            settings.before_job()
        outcome = finish(execute(attempt))
        with self.host.job_lock:
            state.job = state.signal = 0
        if outcome and not self.abandoned:
            if settings.after_job:
                settings.after_job(attempt, outcome)
            self._settle(attempt, outcome)
            state.done += outcome.state not in ("", "aborted")


class ConsumerLoop(SlotLoop):
    """The loop of a slot that is a consumer of its own, and talks to Redis itself."""

    def __init__(
        self,
        upkeep: "Upkeep",
        consumer: str,
        state: SlotState,
        alert: Callable[[], object],
        settings: SlotSettings,
        burst: bool,
    ) -> None:
        super().__init__(SlotHost(upkeep.app, state, alert), state, settings)
        self._consumer = Consumer(
            self.host, upkeep.id, consumer, upkeep.queues, upkeep.lease, upkeep.in_order
        )
        self._store = upkeep.app.store
        self._burst = burst
        self._gave_up = False

    def _work(self) -> bool:
        drained = self._claim_and_run()
        self.state.resting = 0
        if not self.state.hold and not self._gave_up:
            self._finish()
        return drained

    def _settle(self, attempt: Attempt, outcome: Outcome) -> None:
        self._consumer.settle(attempt, outcome)

    def _finish(self) -> None:
        """Settle what is left. A slot that owes no outcome does not wait out an outage."""
        while not self.abandoned:
            try:
                # This claims only if it repeats an exchange that an outage cut short.
                for attempt in self._store.run(self._consumer.exchange(0, last=True)):
                    self.run_attempt(attempt)
            except BrokerError as error:
                if self.state.idle_since:
                    return
                log_outage(error)
                time.sleep(PAUSE)
            else:
                if not self._consumer.unsettled:
                    return

    def wake(self) -> None:
        self._store.run(claims.wake(self._consumer.id))

    def _claim_and_run(self) -> bool:
        state, consumer = self.state, self._consumer
        while True:
            # The order matters: the supervisor sets `stop`, and then takes a resting slot to hold nothing.
            state.resting = 0
            if state.stop or self._is_spent():
                return False
            try:
                claimed = self._store.run(consumer.exchange(1))
                if claimed:
                    self.run_attempt(claimed[0])
                elif not consumer.unsettled:
                    state.idle_since = state.idle_since or time.monotonic()
                    if self._burst and self._store.run(consumer.is_drained()):
                        return True
                    self._rest()
            except BrokerError as error:
                log_outage(error)
                if state.stop and state.idle_since:
                    self._gave_up = True
                    return False
                state.resting = float(bool(state.idle_since))
                time.sleep(PAUSE)

    def _is_spent(self) -> bool:
        most_jobs, most_memory = self._settings.max_jobs, self._settings.max_memory
        if most_jobs and self.state.done >= most_jobs:
            return True
        if not most_memory or not self.state.done:
            return False
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak = peak // 1024 if sys.platform == "darwin" else peak
        if peak > most_memory:
            log.warning(
                "A child is replaced for exceeding the memory limit (%d KiB of %d)", peak, most_memory
            )
        return peak > most_memory

    def _rest(self) -> None:
        consumer = self._consumer
        wait = min(consumer.rest_for(), 2 * _TICK) if self._burst else consumer.rest_for()
        try:
            self.state.resting, self.sleeping = 1, True
            try:
                if self.state.stop:
                    return
                if wait <= _TICK:
                    consumer.woken_by = ""
                    time.sleep(min(wait, _NAP))
                else:
                    self._store.run(consumer.sleep(max(wait - _TICK, 0.002)))
            finally:
                self.sleeping = False
        except Woken:
            pass
