"""The slot of a pool of one, on the main thread. Its supervisor moves to another thread."""

import contextlib
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, ClassVar

from shim.core.worker.attempt import Interrupted
from shim.core.worker.os.threads import INTERRUPT
from shim.core.worker.pool.slots import ThreadSlot

if TYPE_CHECKING:
    from shim.core.worker.pool.supervisor import Supervisor

_STAND_IN_AFTER = 0.5
_SIGNAL_AGAIN_AFTER = 1.0
_EXIT_AFTER = 3.0


class SoloSlot(ThreadSlot):
    """While an abandoned job keeps the main thread, the next slot stands in on a thread of its own."""

    pool = "solo"
    dispatcher_class = None
    _waiting: ClassVar["queue.SimpleQueue[SoloSlot | None]"] = queue.SimpleQueue()
    _occupant: ClassVar["SoloSlot | None"] = None
    _pending: Callable[[], BaseException] | None = None

    @classmethod
    def host(cls, supervisor: "Supervisor", supervise: Callable[[], None]) -> None:
        ended: Future[None] = Future()

        def oversee() -> None:
            try:
                supervise()
                ended.set_result(None)
            except BaseException as error:
                ended.set_exception(error)
            cls._waiting.put(None)
            cls._evict()

        previous = signal.signal(INTERRUPT, cls._on_interrupt)
        supervisor.upkeep.add_duty(cls._signal_if_pending)
        threading.Thread(target=oversee, name="shim-supervisor", daemon=True).start()
        while slot := cls._waiting.get():
            with contextlib.suppress(Interrupted):
                slot._take_main_thread()
        signal.signal(INTERRUPT, previous)
        ended.result()

    def start(self) -> None:
        self._placed = threading.Lock()
        if SoloSlot._occupant:
            self._thread = threading.Timer(_STAND_IN_AFTER, self._stand_in)
            self._thread.daemon = True
            self._thread.start()
        self._waiting.put(self)

    def _stand_in(self) -> None:
        if self._placed.acquire(blocking=False):
            self._live()

    def _take_main_thread(self) -> None:
        if not self._placed.acquire(blocking=False):
            self.state.stop = 1
            self._alert()
        elif self._code is None:
            try:
                SoloSlot._occupant = self
                self._live()
            finally:
                SoloSlot._occupant = None

    def _throw(self, error: Callable[[], BaseException]) -> None:
        if SoloSlot._occupant is self:
            self._pending = error
            self._signal_if_pending()
        elif hasattr(self, "_thread"):
            super()._throw(error)

    @classmethod
    def _signal_if_pending(cls) -> float:
        """It is repeated, since Python sleeps through a signal that arrives just before a system call."""
        if (slot := SoloSlot._occupant) and slot._pending:
            signal.pthread_kill(threading.main_thread().ident or 0, INTERRUPT)
        return _SIGNAL_AGAIN_AFTER

    @classmethod
    def _on_interrupt(cls, *_: Any) -> None:
        if slot := SoloSlot._occupant:
            pending, slot._pending = slot._pending, None
            if error := slot._still_due(pending):
                raise error

    @classmethod
    def _evict(cls) -> None:
        """The worker has left the fleet, so only a job that will not unwind can keep the process."""
        started = time.monotonic()
        while slot := SoloSlot._occupant:
            if time.monotonic() - started > _EXIT_AFTER:
                os._exit(1)
            time.sleep(0.2)
            slot._throw(Interrupted)
