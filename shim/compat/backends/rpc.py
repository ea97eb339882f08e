"""`rpc://` means results without a server of their own, so they are kept in the queue's Redis."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from kombu.utils.encoding import ensure_bytes

from shim.compat.backends.redis import RedisBackend
from shim.core.store import Store, command


class BacklogLimitExceeded(Exception):
    """Never raised: only a task's latest state is kept, so there is no backlog."""


class RPCBackend(RedisBackend):
    BacklogLimitExceeded = BacklogLimitExceeded

    def __init__(self, app: Any, **kwargs: Any) -> None:
        super().__init__(app=app, **{**kwargs, "url": None})
        self.url = "rpc://"

    @cached_property
    def _store(self) -> Store:
        store: Store = self.app.native.store
        return store

    def _key(self, prefix: bytes, id: object, suffix: str) -> Any:
        # The namespace's prefix keeps the keys on the queue's own shard of a Cluster.
        return super()._key(self._store.prefix.encode() + prefix, id, suffix)

    def get(self, key: bytes) -> Any:
        return self._store.run(command("GET", key))

    def mget(self, keys: Sequence[bytes]) -> Any:
        return self._store.run(command("MGET", *keys))

    def delete(self, key: bytes) -> None:
        self._store.run(command("DEL", key))

    def expire(self, key: bytes, value: int) -> Any:
        return self._store.run(command("EXPIRE", key, value))

    def _set(self, key: bytes, value: Any, expires: int | None = None) -> None:
        seconds = self.expires if expires is None else expires
        record = ensure_bytes(value)
        self._store.run(command("SET", key, record, *(("EX", seconds) if seconds else ())))
        self._store.run(command("PUBLISH", key, record))
