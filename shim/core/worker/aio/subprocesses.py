"""Child processes for an asyncio worker, for bodies that may have to be killed.

A process with threads and open connections is a poor thing to fork. So the worker forks one helper
before it has any, and that forks the children. Each child is kept for job after job.
"""

import asyncio
import contextlib
import os
import pickle
import signal
import socket
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from shim.core.api.context import CURRENT
from shim.core.redis.reconnect import run_patiently
from shim.core.worker import progress_writer
from shim.core.worker.attempt import Attempt, Crashed, Interrupted, TimedOut
from shim.core.worker.os import descendants, fork
from shim.core.worker.pool.host import SlotHost, finish
from shim.core.worker.pool.shared_state import UNWIND_GRACE, SlotState

if TYPE_CHECKING:
    from shim.core.api.app import App

_CARRIED = (
    "timeout",
    "deadline",
    "started",
    "headers",
    "attempt",
    "uncounted",
    "retries",
    "find_hidden",
    "packed_state",
)


class _Child:
    def __init__(
        self, index: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, line: int
    ) -> None:
        self.index = index
        self.reader = reader
        self.writer = writer
        self.parent_pipe = line

    async def receive(self) -> Any:
        """The child's answer, or None if it died."""
        try:
            size = int.from_bytes(await self.reader.readexactly(8))
            return pickle.loads(await self.reader.readexactly(size))
        except (asyncio.IncompleteReadError, OSError):
            return None


class ChildPool:
    def __init__(self, app: "App", size: int) -> None:
        self._app = app
        self._worker = os.getpid()
        self._states = [SlotState() for _ in range(size)]
        self._free = list(range(size))
        self._idle: list[_Child] = []
        self._fork_helper()

    def note_stopping(self) -> None:
        for state in self._states:
            state.worker_stopping = 1

    def _fork_helper(self) -> None:
        self._orders, theirs = socket.socketpair()
        with theirs:
            self._helper, self._helper_line = fork.fork(partial(self._fork_on_request, theirs))

    def _fork_on_request(self, orders: socket.socket) -> int:
        self._orders.close()
        _leave_stopping_to_the_worker()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        fork.accept_signals()
        while True:
            order, files, _, _ = socket.recv_fds(orders, 4, 2)
            if not order:
                return 0
            if os.fork() == 0:
                orders.close()
                fork.live_and_exit(partial(self._serve, self._states[int.from_bytes(order)], *files))
            for file in files:
                os.close(file)

    def _serve(self, state: SlotState, channel: int, line: int) -> int:
        # The child leads its own group, so that a kill also takes the subprocesses that its task started.
        os.setpgid(0, 0)
        descendants.mark(self._worker)
        _leave_stopping_to_the_worker()
        fork.set_handler(signal.SIGTERM, partial(_unwind_if_timed_out, state))
        state.pid = os.getpid()
        fork.hold(line, -os.getpid())
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.set_inheritable(channel, False)
        host = SlotHost(self._app, state, alert=lambda: None)
        with socket.socket(fileno=channel) as parent, parent.makefile("rb") as requests, host.lifespan():
            # The worker sees a death as the end of this socket, so a task's own forks must not hold it open.
            os.register_at_fork(after_in_child=lambda: os.dup2(line, channel))
            while requests.peek(1):
                try:
                    answer = pickle.dumps(_run_isolated(host, *pickle.load(requests)))
                except Interrupted:
                    return 1
                parent.sendall(len(answer).to_bytes(8) + answer)
        return 0

    async def _take_child(self) -> _Child:
        while self._idle:
            child = self._idle.pop()
            if not child.reader.at_eof():
                return child
            self._discard(child)
        if fork.reap(self._helper, os.WNOHANG)[0]:
            self._orders.close()
            fork.cut(self._helper_line)
            self._fork_helper()
        index, (ours, theirs), (their_line, line) = self._free.pop(), socket.socketpair(), fork.new()
        state = self._states[index]
        state.failure, state.pid, state.timed_out = "", 0, 0
        with theirs:
            socket.send_fds(self._orders, [index.to_bytes(4)], [theirs.fileno(), their_line])
        os.close(their_line)
        return _Child(index, *await asyncio.open_unix_connection(sock=ours), line)

    def _discard(self, child: _Child) -> None:
        fork.cut(child.parent_pipe)
        child.writer.close()
        descendants.end_of_child(int(self._states[child.index].pid))
        self._states[child.index].hard_deadline = 0
        self._free.append(child.index)

    async def run(self, attempt: Attempt, work: Callable[..., Awaitable[Any]], args: tuple[Any, ...]) -> Any:
        child = await self._take_child()
        state, timed_out, answer = self._states[child.index], False, None
        state.has_saved = 0
        claim = (replace(attempt.delivery, payload=b""), attempt.consumer, attempt.turn, attempt.claimed_at)
        child.writer.write(
            pickle.dumps((claim, {name: getattr(attempt, name) for name in _CARRIED}, work, args))
        )
        receiving = asyncio.ensure_future(child.receive())
        attempt.stop = kill = partial(fork.cut, child.parent_pipe)
        try:
            # This waits even after a kill, since a retry must not run beside a child that is still there.
            while not receiving.done():
                left = state.hard_deadline - time.monotonic() if state.hard_deadline else attempt.timeout
                if attempt.aborted or (left is not None and left <= 0):
                    timed_out, left = not attempt.aborted, None
                    if timed_out and not state.timed_out:
                        state.timed_out = 1
                        with contextlib.suppress(ProcessLookupError):
                            os.kill(int(state.pid), signal.SIGTERM)
                        await asyncio.wait([receiving], timeout=UNWIND_GRACE)
                    kill()
                await asyncio.wait([receiving], timeout=left)
            answer = receiving.result()
        finally:
            attempt.stop = None
            attempt.may_have_saved |= bool(state.has_saved)
            receiving.cancel()
            if answer and not timed_out and not attempt.aborted:
                self._idle.append(child)
            else:
                self._discard(child)
        if answer:
            value, attempt.packed_state = answer
            return value
        if attempt.aborted or timed_out:
            raise Interrupted if attempt.aborted else TimedOut
        # The text must be one line, since it goes into the job's record.
        failure = "".join(each if each.isprintable() else " " for each in state.failure)
        raise Crashed(f"the app's lifespan raised {failure}" if failure else "its process died")

    async def close(self) -> None:
        """Idle children get a moment to leave their lifespan."""
        try:
            for child in self._idle:
                with contextlib.suppress(OSError):
                    child.writer.write_eof()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(10):
                    await asyncio.gather(*(child.receive() for child in self._idle))
        finally:
            while self._idle:
                self._discard(self._idle.pop())
            self._orders.close()
            fork.cut(self._helper_line)
            os.kill(self._helper, signal.SIGKILL)
            fork.reap(self._helper)


def _leave_stopping_to_the_worker() -> None:
    for number in fork.STOPS:
        fork.set_handler(number, lambda *_: None)


def _unwind_if_timed_out(state: SlotState, *_: object) -> None:
    if state.timed_out:
        raise Interrupted


def _run_isolated(
    host: SlotHost,
    claim: tuple[Any, ...],
    carried: dict[str, Any],
    work: Callable[..., Any],
    args: tuple[Any, ...],
) -> tuple[Any, bytes | None]:
    attempt = Attempt(host, *claim)
    vars(attempt).update(carried)
    CURRENT.set(attempt)
    value = finish(work(attempt, *args))
    if attempt.reporting and (last := progress_writer.finish(attempt)):
        run_patiently(host.app.store, lambda: attempt.apply(last))
    attempt.reporting = attempt.has_ended = True  # As in `execute`, nothing is reported or saved later.
    return value, attempt.packed_state
