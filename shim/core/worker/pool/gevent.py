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
from shim.core.ops import leases
from shim.core.redis.connections import Link
from shim.core.worker.attempt import Attempt
from shim.core.worker.os import cpython
from shim.core.worker.os.threads import INTERRUPT
from shim.core.worker.pool.slots import ThreadSlot

if TYPE_CHECKING:
    from shim.core.worker.pool.supervisor import Supervisor

_LOOK_EVERY = 0.1
_NOT_RUNNING = cpython.LoopState()


class GeventSlot(ThreadSlot):
    pool = "gevent"
    owns_thread = False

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
    origin.asyncio_state = cpython.swap_running(getattr(target, "asyncio_state", _NOT_RUNNING))


class _StandIn:
    """A real thread. A job that never yields starves the supervisor, but not its own limits or the lease."""

    def __init__(self, supervisor: "Supervisor") -> None:
        self._supervisor = supervisor
        self._closed = False
        self._main = monkey.get_original("_thread", "get_ident")()
        with contextlib.suppress(ValueError):  # Off the main thread, such a job runs on.
            signal.signal(INTERRUPT, self._on_interrupt)
        self._stepped_at = time.monotonic()
        supervisor.upkeep.add_duty(self._note_step)
        monkey.get_original("_thread", "start_new_thread")(self._watch, ())

    def close(self) -> None:
        self._closed = True

    def _note_step(self) -> float:
        self._stepped_at = time.monotonic()
        return self._supervisor.upkeep.lease / 10

    def _watch(self) -> None:
        upkeep, sleep = self._supervisor.upkeep, monkey.get_original("time", "sleep")
        # gevent's sockets belong to the thread that made them.
        store = copy.copy(upkeep.app.store)
        store.link = Link(store.address)
        while not self._closed:
            now, states = time.monotonic(), [slot.state for slot in list(self._supervisor.slots)]
            if any(0 < state.soft_deadline < now or 0 < state.hard_deadline < now for state in states):
                signal.pthread_kill(self._main, INTERRUPT)
            if now - self._stepped_at > upkeep.lease / 4:
                self._stepped_at = now
                with contextlib.suppress(BrokerError):
                    store.run(leases.extend(upkeep.id, upkeep.lease))
            sleep(_LOOK_EVERY)

    def _on_interrupt(self, *_: Any) -> None:
        for slot in list(self._supervisor.slots):
            if isinstance(slot, GeventSlot) and slot.greenlet is gevent.getcurrent():
                slot.enforce_limits()
