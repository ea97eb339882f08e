"""Tells modules when their sockets, locks and threads no longer suit the process that they are in.

That is so after a fork, and after gevent or eventlet has patched the standard library. uWSGI forks without
Python's hooks, and patching has none, so `check` looks for both.
"""

import os
import queue
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")


class Lock(Protocol):
    def acquire(self, blocking: bool = ..., timeout: float = ...) -> bool: ...

    def release(self) -> None: ...


class Inbox(Protocol[T]):
    def put(self, item: T, /) -> None: ...

    def get(self, *, timeout: float | None = None) -> T:
        """Raises `queue.Empty` at the timeout."""


def _is_patched_by_gevent() -> bool:
    monkey = sys.modules.get("gevent.monkey")
    return bool(monkey and monkey.is_module_patched("socket"))


def _is_patched() -> bool:
    eventlet = sys.modules.get("eventlet.patcher")
    return _is_patched_by_gevent() or bool(eventlet and eventlet.is_monkey_patched("socket"))


_callbacks: list[Callable[[], object]] = []
_pid, _socket_class, _was_patched, _changes = os.getpid(), socket.socket, _is_patched(), 0


def on_change(callback: Callable[[], object]) -> None:
    """The callback makes its module's state afresh. Threads that notice together each call it."""
    _callbacks.append(callback)


def check() -> None:
    # A test's stand-in for the socket class is no reason.
    if os.getpid() != _pid or (socket.socket is not _socket_class and _is_patched() != _was_patched):
        _start_afresh()


def _start_afresh() -> None:
    global _pid, _socket_class, _was_patched, _changes
    _changes += 1
    for callback in _callbacks:
        callback()
    # This comes last, so that no other thread goes ahead with what was inherited.
    _pid, _socket_class, _was_patched = os.getpid(), socket.socket, _is_patched()


class PerProcess(Generic[T]):
    """A value that is made at its first use, and again after each change."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[int, T] = {}

    def get(self) -> T:
        check()
        try:
            return self._made[_changes]
        except KeyError:
            return self._made.setdefault(_changes, self._make())


def reentrant_lock() -> "PerProcess[threading.RLock]":
    return PerProcess(lambda: threading.RLock())  # Patching replaces the name, so it is looked up each time.


def new_lock() -> Lock:
    """A wait for it yields if a wait for a socket does. A program may patch those and not its threads."""
    if _is_patched_by_gevent():
        from gevent.lock import BoundedSemaphore

        lock: Lock = BoundedSemaphore()
        return lock
    return threading.Lock()


class _GeventInbox(Generic[T]):
    """Unlike gevent's queues, it takes items from other threads."""

    def __init__(self) -> None:
        from gevent.lock import Semaphore

        self._items: deque[T] = deque()
        self._count = Semaphore(0)

    def put(self, item: T, /) -> None:
        self._items.append(item)
        self._count.release()

    def get(self, *, timeout: float | None = None) -> T:
        if not self._count.acquire(blocking=timeout != 0, timeout=timeout or None):
            raise queue.Empty
        return self._items.popleft()


def new_inbox() -> Inbox[T]:
    """Like `new_lock`, a wait for it yields if a wait for a socket does."""
    return _GeventInbox() if _is_patched_by_gevent() else queue.SimpleQueue()


def socket_holder() -> Callable[[], dict[str, Any]]:
    """A function that gives a place for sockets: the process's, or under gevent each real thread's own."""
    if not _is_patched_by_gevent():
        shared: dict[str, Any] = {}
        return lambda: shared
    local = sys.modules["gevent.monkey"].get_original("_thread", "_local")()
    return lambda: vars(local)


os.register_at_fork(after_in_child=_start_afresh)
