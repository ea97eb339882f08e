"""Slots that are greenlets, in a process that gevent has patched."""

import contextlib
import copy
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import gevent
import greenlet
from gevent import monkey

from shim.core.errors import BrokerError
from shim.core.ops import claims
from shim.core.redis.connections import Link
from shim.core.redis.store import Steps, Store
from shim.core.worker.attempt import Attempt
from shim.core.worker.os import cpython
from shim.core.worker.os.threads import INTERRUPT
from shim.core.worker.pool.dispatcher import Dispatcher
from shim.core.worker.pool.slots import ThreadSlot

if TYPE_CHECKING:
    from shim.core.worker.pool.supervisor import Supervisor


_LOOK_EVERY = 0.1
# This many looks in a row, with no answer from the hub, show that a job is keeping it.
_STARVED_AFTER = 2
_NOT_RUNNING = cpython.LoopState()


class GeventDispatcher(Dispatcher):
    """It is a greenlet, and so claims only while jobs can start. A real thread can settle in its place."""

    def start(self) -> None:
        self._lock = monkey.get_original("_thread", "allocate_lock")()
        self._takeovers = 0
        self._is_taken_over = False
        super().start()

    def _spawn(self, work: Callable[[], object], name: str) -> None:
        gevent.spawn(work)

    def _turn(self, free: int, last: bool) -> Steps[list[Attempt]]:
        """The lock is free while Redis is asked. A turn that was taken over meanwhile starts again."""
        takeovers, reply = None, None
        while True:
            while not self._lock.acquire(blocking=False):
                gevent.sleep(0.005)
            try:
                if takeovers != self._takeovers:
                    takeovers, steps, reply = self._takeovers, super()._turn(free, last), None
                    self._is_taken_over = False
                request = steps.send(reply)
            except StopIteration as done:
                claimed: list[Attempt] = done.value
                return claimed
            finally:
                self._lock.release()
            reply = yield request

    @property
    def needs_the_hub(self) -> bool:
        is_listening = self._running and self._has_sleeper and not self._is_taken_over
        return bool(is_listening or self._ended or self._unbegun or self._consumer.unsettled)

    def take_over(self, store: Store) -> None:
        """From a real thread: settle what has ended, and leave to other workers what has not begun."""
        if not self._lock.acquire(blocking=False):
            return
        try:
            self._takeovers += 1
            self._unclaim_unbegun()
            # A sleeper that cannot run would swallow a marker that another worker could act on.
            store.run(claims.wake(self.id, self._consumer.queues))
            self._is_taken_over = True
            while self.needs_the_hub:
                store.run(super()._turn(0, last=True))
        finally:
            self._lock.release()


class GeventSlot(ThreadSlot):
    pool = "gevent"
    owns_thread = False
    jobs_share_the_gil = False  # Its supervisor shares an event loop with them, which they must not block.
    dispatcher_class = GeventDispatcher

    @classmethod
    def host(cls, supervisor: "Supervisor", supervise: Callable[[], None]) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(greenlet.settrace, greenlet.settrace(_swap_event_loops))
            stack.callback(_StandIn(supervisor).close)
            supervise()

    def start(self) -> None:
        self._loop.run_attempt = partial(self._in_new_greenlet, self._loop.run_attempt)
        self.greenlet = gevent.spawn(self._live)

    def _in_new_greenlet(self, run: Callable[[Attempt], None], attempt: Attempt) -> None:
        """No local or context variable may reach the next job."""

        def run_here() -> BaseException | None:
            self.greenlet = gevent.getcurrent()  # Limits and signals are thrown into it.
            try:
                run(attempt)
            except BaseException as error:  # gevent would print it, and pass a SystemExit to the supervisor.
                return error
            finally:
                self.greenlet = own
            return None

        own = self.greenlet
        if error := gevent.spawn(run_here).get():
            raise error

    def held(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def _throw(self, error: Callable[[], BaseException]) -> None:
        if gevent.getcurrent() is self.greenlet:
            raise error()
        gevent.get_hub().loop.run_callback(self._land, error, self.state.job)

    def _land(self, error: Callable[[], BaseException], job: float) -> None:
        if self.state.job == job and not self.greenlet.dead and (due := self._still_due(error)):
            self.greenlet.throw(due)


def _swap_event_loops(event: str, switch: Any) -> None:
    """Gives each greenlet the running loop and current task that asyncio keeps for each thread."""
    origin, target = switch
    resumed = getattr(target, "asyncio_state", None)
    if resumed or cpython.running_loop():  # Most switches are between greenlets that have none.
        origin.asyncio_state, target.asyncio_state = cpython.swap_running(resumed or _NOT_RUNNING), None


class _StandIn:
    """A real thread. A job that never yields still meets its limits, and keeps no other job's outcome."""

    def __init__(self, supervisor: "Supervisor") -> None:
        self._supervisor = supervisor
        self._closed = False
        self._hub = gevent.get_hub()
        self._unanswered = 0
        self._main = monkey.get_original("_thread", "get_ident")()
        with contextlib.suppress(ValueError):  # Off the main thread, such a job runs on.
            signal.signal(INTERRUPT, self._on_interrupt)
        monkey.get_original("_thread", "start_new_thread")(self._watch, ())

    def close(self) -> None:
        self._closed = True

    def _watch(self) -> None:
        sleep = monkey.get_original("time", "sleep")
        # The greenlets that cannot run may hold all the permits of the store's own link.
        store = copy.copy(self._supervisor.upkeep.app.store)
        store.link = Link(store.address)
        while not self._closed:
            now, states = time.monotonic(), [slot.state for slot in list(self._supervisor.slots)]
            if any(0 < state.soft_deadline < now or 0 < state.hard_deadline < now for state in states):
                signal.pthread_kill(self._main, INTERRUPT)
            self._settle_if_starved(store)
            sleep(_LOOK_EVERY)

    def _settle_if_starved(self, store: Store) -> None:
        dispatcher = self._supervisor.dispatcher
        if not isinstance(dispatcher, GeventDispatcher) or not dispatcher.needs_the_hub:
            return
        self._unanswered += 1
        if self._unanswered == 1:
            self._hub.loop.run_callback_threadsafe(self._note_answer)
        elif self._unanswered > _STARVED_AFTER:
            with contextlib.suppress(BrokerError), contextlib.closing(store.link):
                dispatcher.take_over(store)

    def _note_answer(self) -> None:
        self._unanswered = 0

    def _on_interrupt(self, *_: Any) -> None:
        for slot in list(self._supervisor.slots):
            if isinstance(slot, GeventSlot) and slot.greenlet is gevent.getcurrent():
                slot.enforce_limits()
