"""The worker's end of its keeper: it starts one, tells it where Redis is, and replaces one that fails."""

import contextlib
import faulthandler
import os
import posix
import signal
import socket
import sys
import threading
import time
import weakref
from typing import TYPE_CHECKING

from shim.core.logs import is_json, log
from shim.core.ops import leases
from shim.core.redis import route
from shim.core.redis.store import Store
from shim.core.worker.keeper import program
from shim.core.worker.keeper.channel import Channel
from shim.core.worker.keeper.spawn import Descriptor, has_interpreter, spawn
from shim.core.worker.os import descendants

if TYPE_CHECKING:
    from shim.core.worker.health.vitals import Vitals

_LONGEST_INTERVAL = 5.0
# Tokens run out and Clusters change, and the worker may be unable to answer just when its keeper reconnects.
_ROUTE_LIFE = 60.0
_MOST_FALSE_STARTS = 2


class _Tether:
    """A pipe that every fork of the worker inherits, so that it ends only when they have all died."""

    def __init__(self) -> None:
        self.theirs, self.ours = map(Descriptor, os.pipe())
        os.set_blocking(self.ours.number, False)
        for end in (self.theirs, self.ours):
            weakref.finalize(self, end.close).atexit = False

    def fileno(self) -> int:
        return self.ours.number

    def flush(self) -> None:
        """`faulthandler` takes this object for a file, and keeps it alive."""

    def is_intact(self) -> bool:
        return self.ours.is_intact() and self.theirs.is_intact()


class Keeper:
    """Make it before the worker forks. Only `note_stopping` is safe from signal handlers."""

    def __init__(self, store: Store, worker: str, lease: float, vitals: "Vitals | None" = None) -> None:
        self.interval = min(lease / 3, _LONGEST_INTERVAL)
        self._store = store
        self._worker = worker
        self._lease = lease
        self._vitals = vitals
        self._tether = _Tether()
        self._channel: Channel | None = None
        self._pid = self._false_starts = self._misses = 0
        self._route_due = 0.0
        self._failure = ""
        self._is_stopping = self._has_orders = self._owns_process = False
        self._lock = threading.Lock()

    def start(self) -> None:
        if not self._tether.is_intact():
            self._tether = _Tether()
        ours, theirs = socket.socketpair()
        ours.settimeout(self.interval)
        self._channel, self._end = Channel(ours), Descriptor(ours.fileno())
        self._pid = self._misses = 0
        if self._vitals:
            self._vitals.port.tend()  # Code that closed the keeper's descriptors has closed the board's too.
        if self._needs_thread() or not self._spawn(theirs):
            board = os.dup(self._vitals.port.descriptor.number) if self._vitals else None
            ends = (theirs, os.dup(self._tether.theirs.number), socket, board)
            threading.Thread(target=program.keep, args=ends, name="shim-keeper", daemon=True).start()
        self._false_starts += 1
        self._has_orders = False
        self._send_route(self._channel)
        if self._is_stopping:
            self.note_stopping()

    def _needs_thread(self) -> bool:
        if self._store.address.scheme == "memory":
            return True  # That Redis is part of this process, so it stalls and dies with it.
        if not has_interpreter():
            return self._warn_of_thread("this program has no Python interpreter to start")
        if self._false_starts >= _MOST_FALSE_STARTS:
            return self._warn_of_thread(self._failure or f"{sys.executable} did not run it")
        return False

    def _warn_of_thread(self, cause: object) -> bool:
        log.warning(
            "The keeper cannot work as a process (%s), so it runs on a thread. "
            "A task that holds the GIL for %g s will make this worker look dead.",
            cause,
            self._lease,
        )
        return True

    def _spawn(self, end: socket.socket) -> bool:
        descriptors = {program.CHANNEL: end.fileno(), program.TETHER: self._tether.theirs.number}
        if self._vitals:
            descriptors[program.BOARD] = self._vitals.port.descriptor.number
        try:
            spawn(descriptors, *(["board"] if self._vitals else []))
        except OSError as error:
            return not self._warn_of_thread(error)
        end.close()
        return True

    def _send_route(self, channel: Channel) -> None:
        try:
            channel.send("route", route.describe(self._store.address))
        except OSError:  # The credential provider failed, or a certificate is being replaced.
            self._route_due = 0.0
            return
        self._route_due = time.monotonic() + _ROUTE_LIFE
        if not self._has_orders:
            self._has_orders = True
            channel.send("orders", self._orders())

    def _orders(self) -> "program.Orders":
        longest_gap = min(2 * self.interval, 1.5 * _LONGEST_INTERVAL)
        return {
            "pid": os.getpid(),
            "session": os.getsid(0),
            "worker": self._worker,
            # It must notice an outage before the worker that waits for Redis would seem stuck.
            "interval": min(self.interval, self._vitals.limit / 3) if self._vitals else self.interval,
            "row": self._vitals.row if self._vitals else None,
            "logs_json": is_json(),
            "renew": self._store.spell_out(leases.renewal(self._worker, self._lease, longest_gap)),
            "recover": self._store.spell_out(leases.death_report(self._worker)),
        }

    def tend(self) -> float:
        """Read the keeper's reports, and replace it if it has died. Returns when to do so again."""
        with self._lock:
            if channel := self._channel:
                is_intact = self._end.is_intact() and self._tether.is_intact()
                if is_intact:
                    self._read_reports(channel)
                if not (is_intact and channel.is_open):
                    self._replace("has died" if is_intact else "was cut off by code that closed descriptors")
                elif self._misses > 1:
                    self._replace("is not renewing the lease")
                elif time.monotonic() >= self._route_due:
                    self._send_route(channel)
        return min(self.interval / 2, 1.0)

    def _read_reports(self, channel: Channel) -> None:
        for kind, value in channel.read():
            if kind == "started":
                self._pid = value
            elif kind == "failed":
                self._failure, self._route_due = self._store.address.conceal(value), 0.0
            elif kind == "renewed":
                self._failure, self._false_starts, self._misses = "", 0, 0
                if value:
                    gone, jobs = value
                    name = gone.decode(errors="replace")
                    log.warning("Worker %s is gone. Recovered its %d running jobs", name, jobs)

    def note_miss(self) -> None:
        """The worker has reached Redis and found its lease running low. An outage explains that only once."""
        self.tend()
        self._misses += 1

    def _replace(self, what: str) -> None:
        log.warning("The worker's keeper %s. Starting another", what)
        self._release(kill=True)
        self.start()

    def adopt_process(self) -> None:
        """For a process that is nothing but this worker, once it has set its handler for SIGTERM."""
        # If the worker dies, the keeper then ends what its tasks have started before their jobs run again.
        descendants.mark(os.getpid())
        # Python runs no handler while a task holds the GIL, but `faulthandler` writes from C.
        faulthandler.register(signal.SIGTERM, self._tether, all_threads=False, chain=True)
        self._owns_process = True
        self._let_sigterm_interrupt()

    def _let_sigterm_interrupt(self) -> None:
        """At each signal `faulthandler` makes system calls resume again, which delays Python's handler."""
        if self._owns_process:
            signal.siginterrupt(signal.SIGTERM, True)

    def note_stopping(self) -> None:
        """If the worker is killed from now on, its jobs come back as stopped and not as lost."""
        self._is_stopping = True
        if self._vitals:
            self._vitals.note_stopping()
        self._let_sigterm_interrupt()
        if self._tether.is_intact():
            with contextlib.suppress(OSError):
                os.write(self._tether.fileno(), b".")

    def dismiss(self) -> None:
        with self._lock:
            self._release(kill=False)

    def _release(self, kill: bool) -> None:
        channel, self._channel = self._channel, None
        if not channel:
            return
        if not self._end.is_intact():
            channel.socket.detach()
            return
        self._read_reports(channel)
        is_process = self._pid not in (0, os.getpid())
        # Only an open channel shows that the pid is still the keeper's.
        if kill and is_process and channel.is_open:
            with contextlib.suppress(OSError):
                os.kill(self._pid, signal.SIGKILL)
        channel.offer("dismissed")
        channel.socket.close()
        if is_process:
            # A worker that is a container's first process has adopted its keeper, and must collect it.
            with contextlib.suppress(ChildProcessError):
                posix.waitpid(self._pid, 0 if kill else os.WNOHANG)
