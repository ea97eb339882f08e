"""Ends the processes that a pool's child or thread has started. It finds them only on Linux.

A process group for each child would hide it from the terminal, which then stops any subprocess that touches
the terminal. So a child marks itself in a way that every descendant inherits, whatever becomes of its parent
and its environment: a resource limit that Linux keeps and never enforces.

A process that has started a session of its own means to outlive its parent, and is left alone.
"""

import contextlib
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

_RLIMIT_LOCKS = 10
_MARKED = 2**62
_PIDS = 2**22
_TERM_GRACE = 0.1


class _Status(NamedTuple):
    is_zombie: bool
    parent: int
    session: int
    started: float
    """In seconds since the machine booted."""


def mark(worker: int) -> None:
    """A new child calls this, or a worker's own process, with the pid of the worker."""
    if sys.platform == "linux":
        most = resource.getrlimit(_RLIMIT_LOCKS)[1]
        with contextlib.suppress(ValueError):  # An administrator has capped the limit.
            resource.setrlimit(_RLIMIT_LOCKS, (_MARKED + worker * _PIDS + os.getpid(), most))


def end_of_child(child: int) -> None:
    """End what a child of this worker has left behind."""
    _end(lambda: {pid for pid, owner in _marked(os.getpid(), os.getsid(0)) if owner == child})


def end_of_worker(worker: int, session: int) -> None:
    """End what the children of a dead worker have left behind."""
    _end(lambda: {pid for pid, _ in _marked(worker, session)})


def end_of_thread(native_id: int, began: float) -> None:
    """End what a thread of this process has started since `began`, a monotonic time, and all below."""
    if sys.platform != "linux":
        return
    try:
        children = {*map(int, Path(f"/proc/self/task/{native_id}/children").read_bytes().split())}
    except OSError:  # The thread has ended.
        return
    # Linux rounds a start down to its tick. A pause between the two clocks can only make this earlier.
    since = time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic() + began - 1 / os.sysconf("SC_CLK_TCK")
    family = {pid for pid in children if (status := _status(pid)) and status.started >= since}

    def find() -> set[int]:
        session = os.getsid(0)
        parents = {pid: each.parent for pid in _pids() if (each := _status(pid)) and each.session == session}
        while more := {pid for pid, parent in parents.items() if parent in family} - family:
            family.update(more)
        return {pid for pid in family & parents.keys() if _is_alive(pid)}

    if family:
        _end(find)


def _end(find: Callable[[], set[int]]) -> None:
    if not (found := find()):
        return
    _send(found, signal.SIGTERM)
    kill_at = time.monotonic() + _TERM_GRACE
    while any(map(_is_alive, found)) and time.monotonic() < kill_at:
        time.sleep(0.002)
    # A process may fork between the search and its death.
    killed: set[int] = set()
    while found := find() - killed:
        _send(found, signal.SIGKILL)
        killed |= found


def _send(pids: set[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _marked(worker: int, session: int) -> Iterator[tuple[int, int]]:
    """Each live process with this worker's mark, and the child that it descends from."""
    if sys.platform != "linux":
        return
    for pid in _pids():
        try:
            owner, child = divmod(resource.prlimit(pid, _RLIMIT_LOCKS)[0] - _MARKED, _PIDS)
        except OSError:  # It has ended, or is another user's.
            continue
        status = _status(pid) if owner == worker else None
        if status and not status.is_zombie and status.session in (session, child):
            yield pid, child


def _pids() -> list[int]:
    try:
        return [int(name) for name in os.listdir("/proc") if name.isdecimal()]
    except OSError:  # A sandbox hides it.
        return []


def _is_alive(pid: int) -> bool:
    status = _status(pid)
    return status is not None and not status.is_zombie


def _status(pid: int) -> _Status | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    started = int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return _Status(fields[0] in b"ZX", int(fields[1]), int(fields[3]), started)
