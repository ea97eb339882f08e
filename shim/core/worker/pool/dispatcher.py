"""The one consumer of a pool of threads or greenlets. Each exchange settles and claims for all its slots."""

import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from shim.core.errors import BrokerError
from shim.core.model import outcome
from shim.core.model.delivery import Fate
from shim.core.model.outcome import Outcome
from shim.core.ops import claims
from shim.core.ops.transitions import BATCH
from shim.core.process import Inbox, new_inbox
from shim.core.redis.reconnect import PAUSE, log_outage
from shim.core.redis.store import Steps
from shim.core.worker.attempt import Attempt
from shim.core.worker.consumer import LONGEST_SLEEP, Consumer
from shim.core.worker.pool.host import SlotHost
from shim.core.worker.pool.loop import SlotLoop, SlotSettings
from shim.core.worker.pool.shared_state import SlotState

if TYPE_CHECKING:
    from shim.core.worker.upkeep import Upkeep


_BURST_LOOK = 0.1
# This outlasts the one timeout that a leaving worker gives Redis.
_CLOSE_PATIENCE = 10.0


class Dispatcher:
    """Only its own thread touches the consumer, since a limit may raise in a slot's thread at any point.

    `alert` wakes the supervisor, and `on_full` is called when no slot is left free.
    """

    def __init__(
        self, upkeep: "Upkeep", burst: bool, alert: Callable[[], object], on_full: Callable[[], object]
    ) -> None:
        self.id = f"{upkeep.id}/0"
        self._upkeep = upkeep
        self._store = upkeep.app.store
        self._burst = burst
        self._alert = alert
        self._on_full = on_full
        self._loops: dict[int, SharedLoop] = {}
        self._running: dict[Attempt, None] = {}
        self._unbegun: dict[Attempt, bool] = {}
        self._ended: deque[tuple[Attempt, Outcome]] = deque()
        self._arrivals: deque[SharedLoop] = deque()
        self._waiting: list[SharedLoop] = []
        self._markers: deque[str] = deque()
        self._news: Inbox[None] = new_inbox()
        self._sleeps: Inbox[bool] = new_inbox()
        self._exits: Inbox[None] = new_inbox()
        self._has_news = self._has_sleeper = self._is_started = self._closing = False

    def _spawn(self, work: Callable[[], object], name: str) -> None:
        threading.Thread(target=work, name=name, daemon=True).start()

    def _new_host(self, state: SlotState, settings: SlotSettings) -> SlotHost:
        return SlotHost(self._upkeep.app, state, self._alert)

    # The supervisor calls these.

    def new_loop(self, state: SlotState, settings: SlotSettings) -> SlotLoop:
        host = self._new_host(state, settings)
        loop = self._loops[id(state)] = SharedLoop(self, new_inbox(), host, state, settings)
        return loop

    def start(self) -> None:
        upkeep = self._upkeep
        # Each attempt gets the host of its slot before it begins.
        host = SlotHost(upkeep.app, SlotState(), self._alert)
        self._consumer = Consumer(host, upkeep.id, self.id, upkeep.queues, upkeep.lease, upkeep.in_order)
        self._consumer.running = self._running
        self._is_started = self._store.link.has_many_loops = True
        self._spawn(self._dispatch, "shim-dispatcher")
        self._spawn(self._sleep_when_asked, "shim-sleeper")

    def recover(self, state: SlotState, fate: Fate, detail: str) -> bool:
        """Forget a slot that has ended. True if it left a job, which then comes back with this fate."""
        attempt = self._loops.pop(id(state)).attempt
        if attempt:
            self.settle(
                attempt, outcome.unclaimed() if self.begin(attempt) else outcome.interrupted(fate, detail)
            )
            self.wake()
        return attempt is not None

    def close(self) -> None:
        """Settle what has ended. The jobs that still run are left to the worker's leaving."""
        self._closing, self._store.link.has_many_loops = True, False
        self.wake()
        if self._is_started:
            self._is_started = False
            with contextlib.suppress(queue.Empty):
                self._exits.get(timeout=_CLOSE_PATIENCE)

    # Slots call these.

    def wake(self) -> None:
        if not self._has_news:
            try:
                self._has_news = True
            finally:  # A limit may raise at any point, and the flag must never be left without its wake-up.
                self._news.put(None)

    def ask_for_job(self, loop: "SharedLoop") -> None:
        self._arrivals.append(loop)
        self.wake()

    def begin(self, attempt: Attempt) -> bool:
        """True for the first caller alone, who must then see that the attempt is settled."""
        return self._unbegun.pop(attempt, False)

    def settle(self, attempt: Attempt, ended: Outcome) -> None:
        self._ended.append((attempt, ended))

    # These run in the dispatcher's own thread.

    def _dispatch(self) -> None:
        while not self._closing:
            try:
                self._rest(self._serve())
            except BrokerError as error:
                log_outage(error)
                self._dismiss(lambda loop: bool(loop.state.stop and loop.state.idle_since))
                time.sleep(PAUSE)
            except Exception as error:
                # The free slots die of it, as they would of an error in an exchange of their own.
                self._dismiss(lambda loop: True, error)
                self._rest(LONGEST_SLEEP)
        try:
            self._sleeps.put(False)
            self._unclaim_unbegun()
            with contextlib.suppress(BrokerError):
                while self._ended or self._consumer.unsettled:
                    self._store.run(self._turn(0, last=True))
        finally:
            self._dismiss(lambda loop: True)
            self._exits.put(None)

    def _serve(self) -> float:
        """Make one exchange. Returns how long to go without another, if nothing happens."""
        consumer, waiting = self._consumer, self._waiting
        # A slot leaves its outcome before it asks, so the outcome goes with the claim of its next job.
        while self._arrivals:
            waiting.append(self._arrivals.popleft())
        free = [loop for loop in waiting if not loop.state.stop]
        leaving = set(waiting).difference(free) if len(free) < len(waiting) else set()
        wanted = min(len(free), BATCH)
        claimed = self._store.run(self._turn(wanted, last=bool(leaving)))
        for attempt in claimed:
            # The slot that worked last has the warmest connections, and the others may never need theirs.
            free.pop().hand(attempt)
        self._waiting = [*leaving, *free]
        if claimed and not free:
            self._on_full()
        if consumer.unsettled:
            return 0.0
        now = time.monotonic()
        for loop in self._waiting:
            loop.state.idle_since = loop.state.idle_since or now
        if leaving:
            self._dismiss(leaving.__contains__)
        if not free:
            return LONGEST_SLEEP
        if len(claimed) == wanted:
            return 0.0
        if self._burst and not self._running and self._store.run(consumer.is_drained()):
            self._store.run(self._turn(0, last=True))
            self._dismiss(lambda loop: True, True)
            return LONGEST_SLEEP
        if not self._has_sleeper:
            self._has_sleeper = True
            self._sleeps.put(True)
        return min(consumer.rest_for(), _BURST_LOOK) if self._burst else consumer.rest_for()

    def _turn(self, free: int, last: bool) -> Steps[list[Attempt]]:
        consumer, running = self._consumer, self._running
        while self._ended:
            attempt, ended = self._ended.popleft()
            # A job that is killed just as it ends has two outcomes.
            if attempt in running:
                del running[attempt]
                consumer.settle(attempt, ended)
        while self._markers:
            consumer.woken_by = self._markers.popleft() or consumer.woken_by or ""
        claimed = yield from consumer.exchange(free, last)
        if consumer.is_fenced:
            self._unclaim_unbegun()
        for attempt in claimed:
            running[attempt], self._unbegun[attempt] = None, True
        return claimed

    def _unclaim_unbegun(self) -> None:
        for attempt in list(self._unbegun):
            if self.begin(attempt):
                self.settle(attempt, outcome.unclaimed())

    def _dismiss(self, chosen: Callable[["SharedLoop"], bool], why: bool | Exception = False) -> None:
        waiting, self._waiting = self._waiting, []
        for loop in waiting:
            if chosen(loop):
                loop.inbox.put(why)
            else:
                self._waiting.append(loop)

    def _rest(self, seconds: float) -> None:
        if not seconds:
            return
        try:
            self._news.get(timeout=seconds)
            self._has_news = False
        except queue.Empty:
            self._markers.append("")

    def _sleep_when_asked(self) -> None:
        """A sleep on Redis cannot be cut short for free, so it goes on beside the exchanges."""
        while self._sleeps.get():
            try:
                self._markers.append(
                    self._store.run(claims.sleep(self.id, self._consumer.queues, LONGEST_SLEEP))
                )
            except Exception:  # The next exchange reports it, if it lasts.
                time.sleep(PAUSE)
            self._has_sleeper = False
            self.wake()


class SharedLoop(SlotLoop):
    """The loop of a slot that gets its jobs from a dispatcher."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        inbox: Inbox[Attempt | bool | Exception],
        host: SlotHost,
        state: SlotState,
        settings: SlotSettings,
    ) -> None:
        super().__init__(host, state, settings)
        self.inbox = inbox
        """It gets the next job, or else the slot's end: an error, or whether the queues were drained."""
        self.attempt: Attempt | None = None
        """The job for which the slot owes an outcome."""
        self._dispatcher = dispatcher

    def hand(self, attempt: Attempt) -> None:
        attempt.host, attempt.resources = self.host, self.host.resources
        self.attempt, self.state.idle_since = attempt, 0
        self.inbox.put(attempt)

    def wake(self) -> None:
        self._dispatcher.wake()

    def _work(self) -> bool:
        while not self.abandoned and not self.state.hold:
            self.attempt, self.sleeping = None, True
            self._dispatcher.ask_for_job(self)
            given = self.inbox.get()
            self.sleeping = False
            if isinstance(given, Exception):
                raise given
            if isinstance(given, bool):
                return given
            self.run_attempt(given)
            del given
        return False

    def _run(self, attempt: Attempt) -> None:
        if not self.abandoned and self._dispatcher.begin(attempt):
            super()._run(attempt)

    def _settle(self, attempt: Attempt, outcome: Outcome) -> None:
        self._dispatcher.settle(attempt, outcome)
