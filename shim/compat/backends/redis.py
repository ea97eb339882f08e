"""Results in Redis: the key `celery-task-meta-<id>`, published on the channel of the same name."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from kombu.utils.encoding import ensure_bytes
from kombu.utils.functional import retry_over_time

from shim.compat import states
from shim.compat.backends._base.keyvalue import BaseKeyValueStoreBackend, is_success
from shim.compat.backends._base.wait import Round
from shim.compat.backends._redis import params as redis_params
from shim.compat.backends._redis import scripts
from shim.compat.backends._redis.client import RedirectingRedis
from shim.compat.backends._redis.errors import FAILURES, as_redis_errors, is_outage
from shim.compat.backends._redis.params import Params
from shim.compat.backends._redis.watch import logger, watch
from shim.compat.exceptions import BackendStoreError, ImproperlyConfigured
from shim.core.errors import ConfigError
from shim.core.interface.queue import Store, Write
from shim.core.interface.redis import ForeignKey, ForeignKeys, Shards, driver, hash_slot
from shim.interop.waiting_pool import wait_at_limit

if TYPE_CHECKING:
    from shim.compat._tasks.context import Context
    from shim.compat.app.base import Celery

T = TypeVar("T")

MAX_VALUE_BYTES = 512 * 1024 * 1024  # This is Redis's own limit.
_RETRY_POLICY = {"max_retries": 20, "interval_start": 0, "interval_step": 1, "interval_max": 1}
_RETRY_SECONDS = 20
_SUCCEEDED = ("status", states.SUCCESS)
_CONNECTING = ("redis", "client", "_create_client", "_get_client", "_get_pool")
_READING = ("get", "get_task_meta", "_get_task_meta_for")
_STORING = (
    *("store_result", "_store_result", "_set_with_state", "set", "_set"),
    *("mark_as_done", "mark_as_failure", "mark_as_retry", "mark_as_revoked"),
)


class RedisBackend(BaseKeyValueStoreBackend):
    _is_built_in = True
    redis = driver.redis
    supports_autoexpire = True
    supports_native_join = True
    supports_result_compression = True
    is_async = True
    thread_safe = True
    expires: int | None
    retry_policy: Mapping[str, Any] = _RETRY_POLICY

    def __init__(
        self,
        host: str | None = None,
        port: int | None = None,
        db: int | None = None,
        password: str | None = None,
        max_connections: int | None = None,
        url: str | None = None,
        connection_pool: Callable[..., driver.redis.ConnectionPool] | None = None,
        *,
        app: Celery,
        **kwargs: Any,
    ) -> None:
        if host and "://" in host:
            url, host = host, None
        conf = app.conf
        given = {
            "host": host,
            "port": port,
            "db": db,
            "password": password,
            "max_connections": max_connections,
        }
        params = redis_params.from_settings(conf) | {name: value for name, value in given.items() if value}
        self.app = app
        self.connparams = self._params_from_url(url, params) if url else params
        self.ConnectionPool = connection_pool or self.redis.ConnectionPool
        if self.connparams.get("decode_responses"):
            self.supports_result_compression = False
        super().__init__(app=app, url=url, expires_type=math.ceil, **kwargs)
        failures = conf.result_failure_expires
        self.failure_expires: int | None = (
            self.expires if failures is None else self.prepare_expires(failures, math.ceil)
        )
        self.retry_policy = {**self.retry_policy, **self._transport_options.get("retry_policy", {})}

    @property
    def _transport_options(self) -> dict[str, Any]:
        return self.app.conf.result_backend_transport_options or {}

    def _params_from_url(self, url: str, defaults: Params) -> Params:
        return redis_params.from_url(url, defaults)

    @cached_property
    def client(self) -> driver.redis.Redis:
        return self._create_client(**redis_params.for_pool(self.connparams))

    def _create_client(self, **params: Any) -> driver.redis.Redis:
        pool = self._get_pool(**params)
        is_ours = not self._has_own_client and isinstance(pool, driver.redis.ConnectionPool)
        if is_ours and (limit := self.connparams.get("max_connections")):
            wait_at_limit(pool, int(limit))
        return self._get_client()(connection_pool=pool)

    def _get_client(self) -> type[driver.redis.Redis]:
        # A test may have put a class of its own in place of redis-py's.
        return RedirectingRedis if self.redis.Redis in RedirectingRedis.__bases__ else self.redis.Redis

    def _get_pool(self, **params: Any) -> driver.redis.ConnectionPool:
        return self.ConnectionPool(**params)

    def _is_overridden(self, *names: str) -> bool:
        """Whether an application's subclass has its own version of any of these."""
        ours = next(kind for kind in type(self).__mro__ if vars(kind).get("_is_built_in"))
        return any(getattr(type(self), name) is not getattr(ours, name) for name in names)

    @cached_property
    def _has_own_client(self) -> bool:
        """Whether an application supplies the client, and with it the rules for trying again."""
        return self._is_overridden(*_CONNECTING) or self.ConnectionPool is not driver.redis.ConnectionPool

    @cached_property
    def _keys(self) -> ForeignKeys:
        return ForeignKeys(self._send)

    def _send(self, key: ForeignKey, /, *args: Any) -> object:
        """A lost reply is asked for again, and an outage raises within seconds."""
        if self._has_own_client:
            return self.client.execute_command(*args)  # type: ignore[no-untyped-call]
        with as_redis_errors():
            return self._shards.run(key, *args)

    def get(self, key: bytes) -> bytes | None:
        return self._keys.get(key)

    def mget(self, keys: Sequence[bytes]) -> Any:
        if self._has_own_client:  # Only `mget_nonatomic` of a `RedisCluster` crosses slots.
            return getattr(self.client, "mget_nonatomic", self.client.mget)(keys)
        with as_redis_errors():
            return self._shards.get_many(keys)

    def delete(self, key: bytes) -> None:
        self._keys.delete(key)

    def incr(self, key: bytes) -> Any:
        return self.client.incrby(key, 1)

    def expire(self, key: bytes, value: int) -> bool:
        return self._keys.expire(key, value)

    def set(self, key: bytes, value: str | bytes, expires: int | None = None, **retry_policy: Any) -> None:
        self.ensure(self._set, (key, value) if expires is None else (key, value, expires), **retry_policy)

    def _set(
        self, key: bytes, value: str | bytes, expires: int | None = None, expected: str | bytes | None = None
    ) -> str | bytes | None:
        seconds = self.expires if expires is None else expires
        return scripts.set_and_publish(self._keys, key, value, seconds, expected)

    def _store_unless_succeeded(self, task_id: str, encoded: str | bytes, state: str) -> None:
        if not self._stores_plainly:
            super()._store_unless_succeeded(task_id, encoded, state)
            return
        # A success is final, even one that is stored between the look at the old value and the write.
        key = self.get_key_for_task(task_id)
        stored: str | bytes | None = b""
        while stored is not None and not (stored and is_success(self.decode_result, stored)):
            stored = self.ensure(self._set, (key, encoded, self._lifetime(state), stored))

    def _lifetime(self, state: str) -> int | None:
        return self.failure_expires if state == states.FAILURE else self.expires

    def _set_with_state(self, key: bytes, value: str | bytes, state: str) -> None:
        if self._lifetime(state) == self.expires:  # A subclass's `set` may take no more than these.
            self.set(key, value)
        else:
            self.set(key, value, expires=self._lifetime(state))

    def _has_succeeded(self, task_id: str) -> bool:
        return self.ensure(super()._has_succeeded, (task_id,))

    def _encode_meta(
        self, task_id: str, result: object, state: str, traceback: str | None, request: Context | None
    ) -> str | bytes:
        encoded = super()._encode_meta(task_id, result, state, traceback, request)
        if len(encoded) > MAX_VALUE_BYTES:
            problem = "The result is over Redis's limit of 512 MB. Store it elsewhere and return a reference."
            raise BackendStoreError(problem, state=state, task_id=task_id)
        return encoded

    def ensure(self, fun: Callable[..., T], args: tuple[object, ...], **policy: Any) -> T:
        """Call `fun(*args)`, trying again by `retry_policy` while Redis is unreachable."""

        def report(error: Exception, intervals: Iterator[float], retries: int) -> float:
            if not is_outage(error):
                raise error
            pause = next(intervals)
            logger.warning("The result backend is unreachable (%s). RetryMixin in %.1f s.", error, pause)
            return pause

        policy = {**self.retry_policy, **policy}
        if policy == _RETRY_POLICY:  # Each try has some patience of its own, which would triple the whole.
            policy["timeout"] = _RETRY_SECONDS
        returned: T = retry_over_time(fun, FAILURES, args, errback=report, **policy)
        return returned

    def exception_safe_to_retry(self, exc: Exception) -> bool:
        return is_outage(exc)

    def result_effect(
        self,
        task_id: str,
        result: object,
        state: str,
        traceback: str | None = None,
        request: Context | None = None,
    ) -> Write | None:
        key = self.get_key_for_task(task_id).decode()
        if not self._queue_can_write(key):
            return None
        encoded = self._encode_meta(task_id, self.encode_result(result, state), state, traceback, request)
        return Write(
            key, ensure_bytes(encoded), self._lifetime(state) or None, None, _SUCCEEDED, self._other_db
        )

    @cached_property
    def _stores_plainly(self) -> bool:
        return not self._is_overridden(*_STORING)

    @cached_property
    def _reads_plainly(self) -> bool:
        return not self._is_overridden(*_READING)

    @property
    def _queue(self) -> Store:
        return self.app.native.store

    def _queue_can_write(self, key: str) -> bool:
        """Whether the script that settles a job may store its result too."""
        queue = self._queue
        return self._suits_queue and (not queue.is_sharded() or hash_slot(key) == hash_slot(queue.prefix))

    @cached_property
    def _suits_queue(self) -> bool:
        # The queue's scripts can find the state of a stored result only in JSON.
        is_json = self.content_type == "application/json" and not self.compression
        if not is_json or not self._stores_plainly or self._is_overridden("encode", "_encode"):
            return False
        queue = self._queue.address
        # The scripts of memory:// may have no JSON decoder.
        return bool(queue.scheme != "memory" and queue.is_same_login(self._store.address))

    @cached_property
    def _other_db(self) -> int | None:
        db = self._store.address.db
        return None if db == self._queue.address.db else db

    @cached_property
    def _store(self) -> Store:
        address = redis_params.address(self.connparams, self._transport_options)
        with suppress(ConfigError):  # An app that only reads results may have no queue.
            queue = self._queue.address
            # The URL's node may fail before the first result, and then only the queue knows the others.
            if queue.is_same_login(address):
                address.cluster = queue.cluster
        return Store(address)

    @cached_property
    def _shards(self) -> Shards:
        return Shards(self._store)

    @property
    def _is_one_server(self) -> bool:
        """It is also false until a first command has found out."""
        return self._shards.known_sharded is False

    def _watch(self, pending: Collection[str], pause: Callable[[], float]) -> Generator[Round]:
        return watch(self, pending, pause)

    def __reduce__(self, args: tuple[object, ...] = (), kwargs: Params | None = None) -> tuple[object, ...]:
        return super().__reduce__(args, {"expires": self.expires, **(kwargs or {})})


class SentinelBackend(RedisBackend):
    """`sentinel://a:26379;sentinel://b:26379`, with `master_name` in `result_backend_transport_options`."""

    _is_built_in = True

    def _params_from_url(self, url: str, defaults: Params) -> Params:
        if not self._transport_options.get("master_name"):
            raise ImproperlyConfigured(
                "A sentinel:// result_backend needs result_backend_transport_options = {'master_name': ...}."
            )
        parts = [part for part in url.split(";") if part.strip()]
        hosts = [redis_params.from_url(part, {**defaults, "port": 26379}) for part in parts]
        return {**hosts[0], "host": None, "port": None, "hosts": hosts}

    def _get_pool(self, **params: Any) -> driver.redis.ConnectionPool:
        options = self._transport_options
        sentinels = driver.redis.Sentinel(
            [(host["host"], host["port"]) for host in params.pop("hosts")],
            min_other_sentinels=options.get("min_other_sentinels", 0),
            sentinel_kwargs=options.get("sentinel_kwargs"),
            socket_timeout=params["socket_timeout"],
            socket_connect_timeout=params.get("socket_connect_timeout", 5),
        )
        tls = params.pop("connection_class", None) is not None
        return driver.redis.SentinelConnectionPool(options["master_name"], sentinels, ssl=tls, **params)  # type: ignore[no-untyped-call]
