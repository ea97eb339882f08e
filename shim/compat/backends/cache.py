"""`cache+memory://`, in this process, and `cache+memcached://host:port`."""

from __future__ import annotations

import math
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Generator, Sequence
from typing import TYPE_CHECKING, Any

from shim.compat.backends._base.wait import Round
from shim.compat.backends.base import KeyValueStoreBackend
from shim.compat.exceptions import ImproperlyConfigured
from shim.core.interface.process import PerProcess

if TYPE_CHECKING:
    from shim.compat.app.base import Celery

_MEMCACHED = ("memcache", "memcached", "pylibmc", "pymemcache")
_LONGEST_RELATIVE_EXPIRY = 30 * 86400  # Memcached reads a larger number as a Unix time.


class _Memory:
    """The part of a memcached client that the backend uses. Every app in the process shares one."""

    def __init__(self) -> None:
        self._entries: OrderedDict[bytes, tuple[float, object]] = OrderedDict()
        self._changed = PerProcess(threading.Condition)
        self.writes = 0

    def get(self, key: bytes) -> object:
        until, value = self._entries.get(key, (0, None))
        return value if until > time.time() else None

    def get_multi(self, keys: Sequence[bytes]) -> list[object]:
        return [self.get(key) for key in keys]

    def set(self, key: bytes, value: object, expire: int) -> None:
        with self._changed.get():
            while self._entries and self.get(next(iter(self._entries))) is None:
                self._entries.popitem(last=False)
            self._entries[key] = (time.time() + expire if expire else math.inf, value)
            self._entries.move_to_end(key)
            self.writes += 1
            self._changed.get().notify_all()

    def delete(self, key: bytes) -> None:
        with self._changed.get():
            self._entries.pop(key, None)

    def wait_for_write(self, seen: int, timeout: float) -> None:
        with self._changed.get():
            self._changed.get().wait_for(lambda: self.writes != seen, timeout)


_memory = _Memory()


class CacheBackend(KeyValueStoreBackend):
    supports_autoexpire = True
    supports_native_join = True
    thread_safe = True

    def __init__(
        self,
        app: Celery,
        expires: float | None = None,
        backend: str | None = None,
        options: dict[str, Any] | None = None,
        url: str | None = None,
        **kwargs: Any,
    ) -> None:
        url = url or backend or app.conf.cache_backend or ""
        super().__init__(app, expires=expires, expires_type=math.ceil, url=url, **kwargs)
        scheme, _, servers = url.partition("://")
        self.backend: str = scheme
        self.servers = [server.strip() for server in servers.rstrip("/").split(";")]
        self.options = {**(app.conf.cache_backend_options or {}), **(options or {})}
        if self.backend not in ("memory", *_MEMCACHED):
            raise ImproperlyConfigured(
                f"The cache backend {self.backend!r} is unknown. "
                "Set result_backend to cache+memory:// or cache+memcached://host:11211."
            )
        self._clients: dict[int, Any] = {}

    @property
    def client(self) -> Any:
        if self.backend == "memory":
            return _memory
        if os.getpid() not in self._clients:  # A forked child must not share its parent's sockets.
            self._clients = {os.getpid(): _connect(self.servers, self.options)}
        return self._clients[os.getpid()]

    def get(self, key: bytes) -> Any:
        return self.client.get(key)

    def mget(self, keys: Sequence[bytes]) -> Any:
        return self.client.get_multi(keys)

    def set(self, key: bytes, value: object) -> None:
        expire = self.expires or 0
        if expire > _LONGEST_RELATIVE_EXPIRY and self.backend != "memory":
            expire += int(time.time())
        self.client.set(key, value, expire)

    def delete(self, key: bytes) -> None:
        self.client.delete(key)

    def _watch(self, pending: Collection[str], pause: Callable[[], float]) -> Generator[Round]:
        if self.backend != "memory":
            yield from super()._watch(pending, pause)
        while True:
            seen = _memory.writes
            yield self._read_many(list(pending))
            _memory.wait_for_write(seen, pause())


def _connect(servers: list[str], options: dict[str, Any]) -> Any:
    try:
        from pymemcache import HashClient, PooledClient
        from pymemcache.client.retrying import RetryingClient
    except ImportError:
        raise ImproperlyConfigured("A memcached result backend needs `pip install pymemcache`.") from None

    options = {"default_noreply": False, "connect_timeout": 5, "timeout": 5, "encoding": "utf-8", **options}
    for pylibmc_only in ("behaviors", "binary"):
        options.pop(pylibmc_only, None)
    names = ("retry_attempts", "retry_delay", "retry_for", "do_not_retry_for")
    retries = {
        name.replace("retry_attempts", "attempts"): options.pop(name) for name in names if name in options
    }
    if len(servers) == 1:
        client = PooledClient(servers[0], **options)
    else:
        client = HashClient(servers, use_pooling=True, **options)
    return RetryingClient(client, **retries) if "attempts" in retries else client
