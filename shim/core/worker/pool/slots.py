"""The slots of a pool, as their supervisor handles them: a forked process, or a thread."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from shim.core.worker.attempt import Interrupted
from shim.core.worker.os import cpython, descendants, fork
from shim.core.worker.os.threads import raise_in
from shim.core.worker.pool.dispatcher import Dispatcher
from shim.core.worker.pool.loop import SlotLoop, Woken
from shim.core.worker.pool.shared_state import UNWIND_GRACE, SlotState, mark

if TYPE_CHECKING:
    from shim.core.worker.pool.supervisor import Supervisor

# A job that outlives a revoke's SIGTERM by this long is killed.
_TERM_GRACE = 5.0


class Slot:
    pool: ClassVar[str]
    jobs_share_the_gil: ClassVar[bool] = False
    """Whether a job that is only busy can keep the supervisor from running."""
    dispatcher_class: ClassVar[type[Dispatcher] | None] = None
    """Set if the slots share one consumer. The pool then starts more only when all are busy."""

    def __init__(
        self, index: int, consumer: str, state: SlotState, loop: SlotLoop, alert: Callable[[], object]
    ) -> None:
        self.pid = os.getpid()
        self.index = index
        self.consumer = consumer
        self.state = state
        self.started = time.monotonic()
        self.timed_out_at: float | None = None
        """The hard limit for which it was stopped."""
        self._loop = loop
        self._alert = alert

    @classmethod
    def host(cls, supervisor: "Supervisor", supervise: Callable[[], None]) -> None:
        """Run the supervisor's loop to its end, wherever this kind of slot needs it."""
        supervise()

    def start(self) -> None:
        raise NotImplementedError

    def exit_code(self) -> int | None:
        """None while it lives."""
        raise NotImplementedError

    def ask_to_stop(self) -> None:
        """Let it finish its job, and claim no other. It is safe from a signal handler."""
        self.state.stop = 1

    def retire(self) -> None:
        """`ask_to_stop`, and end its sleep even if that takes Redis. So it may raise `BrokerError`."""
        self.ask_to_stop()

    def is_asleep(self) -> bool:
        """Whether it is blocked on Redis, in this process."""
        return self._loop.sleeping

    def enforce_limits(self) -> float:
        """Returns when its next deadline is."""
        state = self.state
        if 0 < state.soft_deadline <= time.monotonic():
            with self.held():
                if 0 < state.soft_deadline <= time.monotonic():
                    state.soft_deadline = 0
                    self.signal_job(signal.SIGUSR1)
        if 0 < state.hard_deadline <= time.monotonic():
            with self.held():
                if 0 < state.hard_deadline <= time.monotonic():
                    self.timed_out_at, state.hard_deadline = state.hard_limit, 0
                    state.timed_out = 1
                    self.time_out()
                    self._alert()
        return min(filter(None, (state.soft_deadline, state.hard_deadline)), default=math.inf)

    def revoke(self, key: bytes, number: int) -> bool:
        """Signal this job. False if it is not the one that is running."""
        with self.held():
            if is_running := self.runs(key):
                self.state.signal = number
                self.signal_job(number)
        self._alert()
        return is_running

    def runs(self, key: bytes) -> bool:
        return bool(self.state.job == mark(key))

    def stop_if_claimed_before(self, at: float) -> None:
        """Stop a job that the worker has lost, as a revoke would."""
        with self.held():
            if self.state.job and self.state.claimed_at < at and not self.state.signal:
                self.state.signal = signal.SIGTERM
                self.signal_job(signal.SIGTERM)
        self._alert()

    def interrupt(self) -> None:
        """End its job in a way that lets the job clean up."""
        self.kill()

    def time_out(self) -> None:
        """End a job that has met its hard limit. Call it while `held`."""
        self.kill()

    def kill(self) -> None:
        raise NotImplementedError

    def signal_job(self, number: int) -> None:
        """Call it while `held`. SIGUSR1 is the soft limit."""
        raise NotImplementedError

    def held(self) -> contextlib.AbstractContextManager[object]:
        """Keeps the slot from moving on to another job while its state is read and acted on."""
        raise NotImplementedError


class ProcessSlot(Slot):
    pool = "prefork"
    _code: int | None = None
    _kill_at = math.inf

    def start(self) -> None:
        self.pid, self._parent_pipe = fork.fork(self._live)

    def _live(self) -> int:
        descendants.mark(os.getppid())
        # The terminal sends these to the whole group, and the supervisor decides what they mean.
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1):
            fork.set_handler(number, self._on_signal)
        fork.accept_signals()
        # The parent's exit hooks clean up after the parent. Those that the child adds are run.
        cpython.forget_exit_hooks()
        try:
            return self._loop.run(self.index)
        except Interrupted:
            return 1
        finally:
            cpython.run_exit_hooks()

    def _on_signal(self, number: int, _: Any) -> None:
        if number == signal.SIGUSR1:
            if error := self._loop.host.soft_error:
                raise error()
        elif self.state.job and number == (signal.SIGTERM if self.state.timed_out else self.state.signal):
            raise Interrupted
        elif number == signal.SIGTERM:
            self.state.stop = 1
            if self._loop.sleeping:
                self._loop.sleeping = False
                raise Woken

    def exit_code(self) -> int | None:
        if self._code is None:
            pid, status = self._poll()
            if pid:
                self._ended(status)
        return self._code

    def _poll(self, flags: int = 0) -> tuple[int, int]:
        try:
            return fork.reap(self.pid, os.WNOHANG | flags)
        except ChildProcessError:  # The application has reaped it, or ignores SIGCHLD, so its code is gone.
            return self.pid, 0

    def _ended(self, status: int) -> None:
        self._code = os.waitstatus_to_exitcode(status)
        fork.cut(self._parent_pipe)
        # This comes before the job is recovered, so that a repeat does not run beside them.
        descendants.end_of_child(self.pid)

    def enforce_limits(self) -> float:
        if self._kill_at <= time.monotonic():
            self._kill_at = math.inf
            with self.held():
                # A job that caught a revoke's signal and returned has left the slot to the next one.
                if self.state.timed_out or self.state.signal:
                    self.kill()
        return min(super().enforce_limits(), self._kill_at)

    def time_out(self) -> None:
        self._kill_at = min(self._kill_at, time.monotonic() + UNWIND_GRACE)
        self._send(signal.SIGTERM)

    def _send(self, number: int) -> None:
        if self._code is None:
            with contextlib.suppress(ProcessLookupError):  # It was reaped a moment ago.
                os.kill(self.pid, number)

    def ask_to_stop(self) -> None:
        super().ask_to_stop()
        # Only a resting slot gets the signal, since a signal can interrupt a task's system calls.
        if self.state.resting:
            self._send(signal.SIGTERM)

    def interrupt(self) -> None:
        self.state.signal = signal.SIGTERM
        self._send(signal.SIGTERM)

    def kill(self) -> None:
        self._send(signal.SIGKILL)

    def signal_job(self, number: int) -> None:
        if number == signal.SIGTERM:
            self._kill_at = min(self._kill_at, time.monotonic() + _TERM_GRACE)
        self._send(number)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._send(signal.SIGSTOP)
        # A child in uninterruptible I/O does not stop, but cannot move on either.
        patience = time.monotonic() + 1
        while self._code is None and time.monotonic() < patience:
            pid, status = self._poll(os.WUNTRACED)
            if pid and os.WIFSTOPPED(status):
                break
            if pid:
                self._ended(status)
                self._alert()
            time.sleep(0.001)
        try:
            yield
        finally:
            self._send(signal.SIGCONT)


class ThreadSlot(Slot):
    """A thread cannot be killed. It is fenced and abandoned, and unwinds when it next runs Python code."""

    pool = "threads"
    jobs_share_the_gil = True
    owns_thread = True
    """Whether all that its thread starts is its job's."""
    dispatcher_class: ClassVar[type[Dispatcher] | None] = Dispatcher
    _woken = False
    _native_id = 0
    _code: int | None = None

    def start(self) -> None:
        self._thread = threading.Thread(target=self._live, name=f"shim-slot-{self.index}", daemon=True)
        self._thread.start()
        if self._thread.native_id == threading.get_native_id():  # gevent has made it a greenlet.
            self.owns_thread = False

    def _live(self) -> None:
        code = 1
        self._native_id = threading.get_native_id()
        try:
            with contextlib.suppress(Interrupted, SystemExit):
                code = self._loop.run(self.index)
        finally:
            self._code = code if self._code is None else self._code
            self._alert()

    def exit_code(self) -> int | None:
        return self._code

    def retire(self) -> None:
        super().retire()
        if self._loop.sleeping and not self._woken:
            self._loop.wake()
            self._woken = True

    def kill(self) -> None:
        self.state.stop = 1
        self._loop.abandoned = True
        self._code = -signal.SIGKILL
        if self.state.job:
            started = self._loop.host.body_started
            self._throw(Interrupted)
            # This also frees a thread that waits for one of them, where no exception reaches it.
            if self.owns_thread and started:
                descendants.end_of_thread(self._native_id, started)

    def signal_job(self, number: int) -> None:
        if number != signal.SIGUSR1:
            self.kill()
        elif error := self._loop.host.soft_error:
            self._throw(error)

    def held(self) -> contextlib.AbstractContextManager[object]:
        return self._loop.host.job_lock

    def _throw(self, error: Callable[[], BaseException]) -> None:
        raise_in(self._thread.ident or 0, type(error()))

    def _still_due(self, error: Callable[[], BaseException] | None) -> BaseException | None:
        """For a throw that lands later: its exception, unless the slot has left what it was meant for."""
        return error() if error and error in (Interrupted, self._loop.host.soft_error) else None
