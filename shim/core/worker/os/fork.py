"""Ends a child when its parent dies, even if the child is stuck in C code."""

import contextlib
import fcntl
import os
import posix
import select
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from types import FrameType
from typing import NoReturn

from shim.core.redis.reconnect import share_outage_log

Handler = Callable[[int, FrameType | None], object]

STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)


def hold(pipe: int, owner: int) -> None:
    """Only the parent has the write end of `pipe`. `owner` is a pid, or minus a process group."""
    fcntl.fcntl(pipe, fcntl.F_SETOWN, owner)
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
    else:
        signal.signal(signal.SIGIO, lambda *_: os.kill(owner, signal.SIGKILL))
    fcntl.fcntl(pipe, fcntl.F_SETFL, fcntl.fcntl(pipe, fcntl.F_GETFL) | os.O_ASYNC)
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    if poll.poll(0):
        os._exit(1)


_write_ends: set[int] = set()


def new() -> tuple[int, int]:
    """A pipe whose write end no fork of this process keeps."""
    read_end, write_end = os.pipe()
    keep_from_children(write_end)
    return read_end, write_end


def keep_from_children(descriptor: int) -> None:
    """No fork of this process keeps it. Close it with `cut`."""
    _write_ends.add(descriptor)


def cut(write_end: int) -> None:
    """Kill the child, if it still lives."""
    if write_end in _write_ends:
        _write_ends.remove(write_end)
        posix.close(write_end)  # gevent's `os.close` leaves it open until its hub next runs.


def forget(write_end: int) -> None:
    """For one that other code has closed."""
    _write_ends.discard(write_end)


def _drop_inherited() -> None:
    while _write_ends:
        posix.close(_write_ends.pop())


os.register_at_fork(after_in_child=_drop_inherited)


def fork(main: Callable[[], int]) -> tuple[int, int]:
    """Run `main` in a child that cannot outlive this process. Returns its pid and the pipe that holds it."""
    read_end, write_end = new()
    share_outage_log()
    _flush()
    # Until the child has set its own handlers, the parent's must not run in it.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED)
    pid = os.fork()
    if pid == 0:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        hold(read_end, os.getpid())
        live_and_exit(main)
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    posix.close(read_end)
    return pid, write_end


def reap(pid: int, flags: int = 0) -> tuple[int, int]:
    """`os.waitpid`. gevent's replacement hears of a child only while its hub runs, and may wait for ever."""
    try:
        return posix.waitpid(pid, flags)
    except ChildProcessError:  # If that hub has reaped the child, it has kept the status.
        return os.waitpid(pid, os.WNOHANG)


_HANDLED = {*STOPS, signal.SIGUSR1, signal.SIGHUP}
_own_handlers: dict[int, Handler] = {}


def set_handler(number: int, handler: Handler) -> None:
    """Set a signal handler that no fork of this process inherits."""
    _own_handlers[number] = handler
    signal.signal(number, handler)


class _Forking(threading.local):
    """Keeps a worker's handlers out of a task's own forks, which `multiprocessing` ends with SIGTERM."""

    mask: Iterable[int] = ()

    def before(self) -> None:
        # Python would drop a signal that reached the child before its handlers were reset.
        self.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED)

    def after(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self.mask)

    def in_child(self) -> None:
        for number in _HANDLED:
            # The application may have replaced a handler of ours with its own, which it then keeps.
            if number in _own_handlers and signal.getsignal(number) is _own_handlers[number]:
                # The terminal sends the others to the whole group, and the worker decides what they mean.
                signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else lambda *_: None)
        self.after()


_forking = _Forking()
os.register_at_fork(before=_forking.before, after_in_parent=_forking.after, after_in_child=_forking.in_child)


def accept_signals() -> None:
    """A child of `fork` calls this once its handlers are set."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _HANDLED)


def live_and_exit(main: Callable[[], int]) -> NoReturn:
    code = 1
    try:
        code = main()
    except SystemExit as exit:
        code = exit.code if isinstance(exit.code, int) else int(exit.code is not None)
    except BaseException:
        if sys.excepthook is sys.__excepthook__:
            # A single write keeps the tracebacks of several children from mixing.
            sys.stderr.write(traceback.format_exc())
        else:
            sys.excepthook(*sys.exc_info())
    finally:
        try:
            _flush()
        finally:
            os._exit(code & 0xFF)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream:
            with contextlib.suppress(OSError, ValueError):  # Its reader has gone, or it is closed.
                stream.flush()


def describe_exit(code: int) -> str:
    """For a code from `os.waitstatus_to_exitcode`."""
    if -code in set(signal.Signals):
        return f"signal {-code} ({signal.Signals(-code).name})"
    return f"exitcode {code}"
