"""Values that belong to one thread, greenlet or asyncio task."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import get_ident as get_ident
from typing import Any

from shim.compat.local import Proxy


class LocalStack:
    """A stack that each thread, greenlet and asyncio task sees its own version of."""

    def __init__(self) -> None:
        self._items: ContextVar[tuple[Any, ...]] = ContextVar("stack", default=())

    def push(self, obj: Any) -> None:
        self._items.set((*self._items.get(), obj))

    def pop(self) -> Any:
        items = self._items.get()
        self._items.set(items[:-1])
        return items[-1] if items else None

    @property
    def top(self) -> Any:
        items = self._items.get()
        return items[-1] if items else None

    @property
    def stack(self) -> list[Any]:
        return list(self._items.get())

    def __len__(self) -> int:
        return len(self._items.get())

    def __call__(self) -> Any:
        """A proxy for whatever is on top."""
        return Proxy(lambda: self.top)


class Local(threading.local):
    """Attributes that each thread sees its own version of."""

    def __call__(self, name: str) -> Any:
        return Proxy(getattr, (self, name))


@contextmanager
def default_socket_timeout(timeout: float | None) -> Iterator[None]:
    previous = socket.getdefaulttimeout()
    socket.setdefaulttimeout(timeout)
    try:
        yield
    finally:
        socket.setdefaulttimeout(previous)
