"""A pool of one-job slots under one lease. With process slots, this is the prefork worker.

The supervisor runs no task, thread or event loop, so it can fork at any time.
"""

import contextlib
import gc
import itertools
import os
import selectors
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from shim.core.errors import BrokerError, ShimError
from shim.core.logs import log
from shim.core.model.delivery import Fate
from shim.core.model.selection import Selection
from shim.core.ops import queries
from shim.core.ops.queries import QueueSize
from shim.core.redis.reconnect import PAUSE, log_outage
from shim.core.worker.os import fork
from shim.core.worker.pool.loop import DRAINED, ConsumerLoop, SlotLoop, SlotSettings
from shim.core.worker.pool.shared_state import LOOK_EVERY, SlotState
from shim.core.worker.pool.slots import ProcessSlot, Slot
from shim.core.worker.settings import WorkerSettings
from shim.core.worker.upkeep import Upkeep

if TYPE_CHECKING:
    from shim.core.api.app import App


class Supervisor:
    """`stop`, `resize` and `wake` are safe from signal handlers and other threads."""

    def __init__(
        self,
        app: "App",
        settings: WorkerSettings,
        slot_settings: SlotSettings | None = None,
        slot_class: type[Slot] = ProcessSlot,
    ) -> None:
        self.size = settings.slots(os.cpu_count() or 1)
        self.upkeep = Upkeep(
            app, settings, self._on_revoked, self._on_fenced, pool=slot_class.pool, concurrency=self.size
        )
        self.upkeep.control.commands.update(idle=self.idle, stop=self.stop)
        self.slots: list[Slot] = []
        self.readers: dict[int, Callable[[], object]] = {}
        """Each is called from the loop when its file descriptor can be read."""
        self.stop_at: float | None = None
        self._burst = settings.burst
        self._grace = settings.grace_seconds()
        self._slot_settings = slot_settings or SlotSettings()
        self._slot_class = slot_class
        shared = slot_class.dispatcher_class
        self.dispatcher = shared(self.upkeep, self._burst, self.wake, self._want_more) if shared else None
        self._serials = itertools.count(1)
        self._unrecovered: list[tuple[str, Fate, str]] = []
        self._idle_since = time.monotonic()
        self._start_after = 0.0
        self._deaths_without_a_job = 0
        self._drained = self._ready = False
        self._alerts, self._alerter = os.pipe()
        self.readers[self._alerts] = lambda: os.read(self._alerts, 65536)
        os.set_blocking(self._alerter, False)

    def run(
        self,
        on_ready: Callable[[], object] | None = None,
        on_forked: Callable[[], object] | None = None,
        patience: float = float("inf"),
    ) -> None:
        """No job is claimed until `on_ready` returns. `patience` is how long to wait for Redis at first.

        It leaves outages cut short, for the caller's last commands. A process that lives on must undo that.
        """
        with contextlib.ExitStack() as stack:
            stack.callback(self._close_alerts)
            if self._slot_class is ProcessSlot:
                self._wake_on_child_exits(stack)
            if self._slot_class is ProcessSlot or threading.current_thread() is threading.main_thread():
                # A full collection would otherwise walk all of the application's objects, while every slot
                # of the process waits. In a child, it would also copy every page that holds one.
                gc.freeze()
                stack.callback(gc.unfreeze)
            stack.callback(self._end)
            self._fill()
            if on_forked:
                on_forked()
            if self._await_lifespans() and self._join(time.monotonic() + patience):
                if on_ready:
                    on_ready()
                if vitals := self.upkeep.vitals:
                    vitals.note_ready(lambda: (self.busy_slots(), self.size))
                    if self._slot_class.jobs_share_the_gil:
                        vitals.allow_for_the_gil()
                if self.dispatcher:
                    self.dispatcher.start()
                for slot in self.slots:
                    slot.state.hold = 0
                self._slot_class.host(self, self._supervise)

    def _await_lifespans(self) -> bool:
        """False if it was told to stop first."""
        starting = self.slots if self.upkeep.app.lifespan_function else []
        while self.stop_at is None and (
            starting := [slot for slot in starting if not slot.state.in_lifespan]
        ):
            for slot in starting:
                if (code := slot.exit_code()) is not None and not slot.state.in_lifespan:
                    cause = slot.state.failure or fork.describe_exit(code)
                    raise ShimError(f"The app's lifespan failed, so the worker cannot start. {cause}")
            time.sleep(0.005)
        return not starting

    def _join(self, give_up_at: float) -> bool:
        while not self.upkeep.start():
            if self.stop_at is not None:
                return False
            if time.monotonic() >= give_up_at:
                raise BrokerError(f"Redis at {self.upkeep.app.store.address} is unavailable. Giving up.")
            time.sleep(PAUSE)
        self._ready = True
        return True

    def _supervise(self) -> None:
        while not self._is_over():
            self._wait(min(self.upkeep.step(), self._enforce_limits()))
            self._leave_if_idle()
            self._collect()
            if self._burst and self._deaths_without_a_job >= 3 * max(self.size, 1):
                raise ShimError("Slots keep dying without running a job. Fix the error that is logged above.")
            self._fill()
        self._end()

    def stop(self, grace: float | None = None) -> None:
        """Claim no more. Jobs still running after `grace` are killed, and follow their recovery policy."""
        grace = self._grace if grace is None else grace
        at = float("inf") if grace is None else time.monotonic() + grace
        self.stop_at = at if self.stop_at is None else min(at, self.stop_at)
        self.upkeep.keeper.note_stopping()
        # This cannot be left to the loop, which may be waiting out an outage.
        self._leave_if_idle()
        slots = list(self.slots)
        for slot in slots:
            slot.ask_to_stop()
        # Jobs are told last, so that no slot of this worker claims a job that another has handed back.
        for slot in slots:
            slot.state.worker_stopping = 1
        self.wake()

    def _leave_if_idle(self) -> None:
        if self.stop_at is not None:
            self.upkeep.set_leaving(all(slot.state.idle_since for slot in list(self.slots)))

    def resize(self, size: int) -> None:
        self.size = size
        self.wake()

    def restart(self) -> None:
        """Replace each slot once it has finished its job."""
        for slot in list(self.slots):
            slot.state.stop = 1
        self.wake()

    def register(self, queues: Sequence[str], info: Mapping[str, object]) -> None:
        """Tell the fleet, and this worker's own slots, what it now is and serves."""
        self.upkeep.info.update(info)
        self.upkeep.register(queues)

    def busy_slots(self) -> int:
        return sum(not slot.state.idle_since for slot in self.slots)

    def served_sizes(self) -> list[QueueSize]:
        """The sizes of those of its queues that hold anything. Overdue jobs may count as scheduled."""
        sizes = self.upkeep.app.store.run(queries.sizes(quick=True))
        return [sizes[name] for name in Selection(self.upkeep.queues).among(sizes) if name in sizes]

    def wake(self) -> None:
        with contextlib.suppress(OSError):
            os.write(self._alerter, b".")

    def idle(self) -> float:
        since = [slot.state.idle_since for slot in self.slots]
        return 0.0 if 0 in since else time.monotonic() - max([self._idle_since, *since])

    def _wake_on_child_exits(self, stack: contextlib.ExitStack) -> None:
        with contextlib.suppress(ValueError):  # Off the main thread, `_wait` looks for dead children.
            stack.callback(
                signal.signal, signal.SIGCHLD, signal.signal(signal.SIGCHLD, lambda *_: self.wake())
            )

    def _is_over(self) -> bool:
        if self.stop_at is not None:
            return not self.slots or time.monotonic() >= self.stop_at
        return self._drained and not self.slots and not self._unrecovered

    def _wait(self, seconds: float) -> None:
        now = time.monotonic()
        moments = [at - now for at in (self.stop_at, self._start_after) if at and at > now]
        with selectors.PollSelector() as selector:
            for descriptor, read in self.readers.items():
                selector.register(descriptor, selectors.EVENT_READ, read)
            if self.upkeep.control.subscription:
                selector.register(self.upkeep.control.subscription, selectors.EVENT_READ)
            for key, _ in selector.select(min(seconds, LOOK_EVERY, *moments)):
                if key.data:
                    key.data()

    def _fill(self) -> None:
        active = [slot for slot in self.slots if not slot.state.stop]
        wanted = self.size if self.stop_at is None else 0
        for slot in sorted(active, key=lambda slot: slot.state.job != 0)[: max(len(active) - wanted, 0)]:
            slot.state.stop = 1
        self._retire_stopped()
        if self._collect() or self._drained or time.monotonic() < self._start_after:
            return
        if self.dispatcher:
            spare = any(slot.state.idle_since for slot in self.slots if not slot.state.stop)
            wanted = min(wanted, 0 if spare else max(2 * len(self.slots), 1))
        taken = {slot.index for slot in self.slots}
        free = (index for index in itertools.count() if index not in taken)
        for index in itertools.islice(free, max(wanted - len(self.slots), 0)):
            self._start(index)

    def _retire_stopped(self) -> None:
        try:
            for slot in self.slots:
                if slot.state.stop:
                    slot.retire()
        except BrokerError:
            # A thread that waits for a silent Redis cannot be woken, and holds nothing.
            if self.stop_at is not None and all(slot.is_asleep() for slot in self.slots):
                self.stop_at = 0.0

    def _start(self, index: int) -> None:
        state = SlotState()
        state.idle_since, state.hold = self._idle_since, not self._ready
        loop: SlotLoop
        if self.dispatcher:
            consumer, loop = self.dispatcher.id, self.dispatcher.new_loop(state, self._slot_settings)
        else:
            consumer = f"{self.upkeep.id}/{next(self._serials)}"
            loop = ConsumerLoop(self.upkeep, consumer, state, self.wake, self._slot_settings, self._burst)
        slot = self._slot_class(index, consumer, state, loop, self.wake)
        self._slot_settings.before_start()
        try:
            slot.start()
        except (OSError, RuntimeError) as error:
            log.error("Cannot start a slot: %s. Trying again in a second", error)
            self._start_after = time.monotonic() + 1
        else:
            self.slots.append(slot)

    def _want_more(self) -> None:
        if len(self.slots) < self.size:
            self.wake()

    def _collect(self) -> bool:
        """Recover the jobs of slots that have ended. True while Redis keeps that from being done."""
        for slot in list(self.slots):
            if (code := slot.exit_code()) is not None:
                self.slots.remove(slot)
                self._idle_since = max(self._idle_since, slot.state.idle_since or time.monotonic())
                if not self.dispatcher:
                    self._unrecovered.append((slot.consumer, *self._fate_of(slot, code)))
                elif self.dispatcher.recover(slot.state, *self._fate_of(slot, code)):
                    self._drained = False
        try:
            while self._unrecovered:
                if self.upkeep.recover(*self._unrecovered[0]):
                    self._drained = False
                del self._unrecovered[0]
        except BrokerError as error:
            log_outage(error)
        return bool(self._unrecovered)

    def _fate_of(self, slot: Slot, code: int) -> tuple[Fate, str]:
        state = slot.state
        if state.signal and state.job:
            return Fate.TERMINATED, f"{state.signal:g}"
        if slot.timed_out_at is not None:
            log.error("Killed a job at its time limit of %g s", slot.timed_out_at)
            return Fate.TIMEOUT, f"{slot.timed_out_at:g}"
        cause = fork.describe_exit(code)
        if code == DRAINED and not state.job:
            self._drained = True
        elif code or state.job:
            log.error("Slot %d (pid %d) died: %s", slot.index, slot.pid, cause)
            if not state.job and not state.done:
                self._deaths_without_a_job += 1
                self._start_after = time.monotonic() + 1
        if self.stop_at is not None and code == -signal.SIGKILL:
            # Whatever ends a deploy's grace period may reach the children first.
            return Fate.STOPPED, ""
        return Fate.CRASHED, cause

    def _enforce_limits(self) -> float:
        """Returns the seconds until the next deadline."""
        soonest = min((slot.enforce_limits() for slot in self.slots), default=float("inf"))
        return max(soonest - time.monotonic(), 0.0)

    def _on_revoked(self, consumer: str, key: bytes, number: int) -> None:
        slots = [slot for slot in self.slots if slot.consumer == consumer]
        if slots and not any(
            slot.runs(key) and (slot.state.signal or slot.revoke(key, number)) for slot in slots
        ):
            # The job is claimed but not yet begun, or has ended but is not yet settled.
            self.upkeep.check_in(0.1)

    def _on_fenced(self, at: float) -> None:
        for slot in self.slots:
            if slot.state.job and slot.state.claimed_at < at:
                slot.stop_if_claimed_before(at)

    def _end(self) -> None:
        """Running jobs get a moment to unwind, and slots to run their exit hooks."""
        if self.upkeep.vitals:
            self.upkeep.vitals.note_end()
        for slot in self.slots:
            slot.state.stop = 1
            if slot.state.job:
                slot.interrupt()
        self.upkeep.set_leaving(True)
        self._retire_stopped()
        self._await_slots(1)
        for slot in self.slots:
            slot.kill()
        self._await_slots(5)
        self.slots = []
        if self.dispatcher:
            self.dispatcher.close()
        if self._ready:
            self._ready = False
            self.upkeep.leave()

    def _await_slots(self, seconds: float) -> None:
        give_up_at = time.monotonic() + seconds
        while any(slot.exit_code() is None for slot in self.slots) and time.monotonic() < give_up_at:
            time.sleep(0.005)

    def _close_alerts(self) -> None:
        alerter, self._alerter = self._alerter, -1
        os.close(alerter)
        os.close(self._alerts)
