"""Celery makes a Redis backend for each thread or greenlet. In a worker's jobs, they share connections."""

from __future__ import annotations

from functools import cache
from typing import Any

from celery.backends.base import Backend
from celery.backends.redis import RedisBackend, ResultConsumer
from celery.result import AsyncResult

from shim.bridge.worker.result_consumer import SharedResultConsumer
from shim.core.errors import ConfigError
from shim.core.interface.queue import Store
from shim.core.interface.redis import Address, redis
from shim.interop.waiting_pool import wait_at_limit

CONNECTIONS = 3
"""How many they share, unless `redis_max_connections` says."""


class SharedClients:
    def __init__(self, store: Store, has_greenlets: bool) -> None:
        self._store = store
        self._has_greenlets = has_greenlets
        self._clients: dict[tuple[type, str], redis.Redis] = {}

    def give_to(self, backend: Backend) -> None:
        """A backend that has connected already, or whose class makes its own client, is left as it is."""
        if not isinstance(backend, RedisBackend) or "client" in vars(backend):
            return
        key = type(backend), backend.url
        if not (client := self._clients.get(key)):
            if not isinstance(client := backend.client, redis.Redis) or "client" not in vars(backend):
                return
            # A subscription keeps its connection while its task waits, so it must not take a shared one.
            subscriber = backend._create_client(**backend.connparams)
            subscriber.connection_pool.max_connections = 2**31
            vars(client)["pubsub"] = subscriber.pubsub
            wait_at_limit(client.connection_pool, backend.max_connections or CONNECTIONS)
            client = self._clients.setdefault(key, client)
        backend.client = client
        if backend.thread_safe:  # All the slots have this one, and its one subscription.
            return
        if type(backend.result_consumer) is ResultConsumer and _is_on_server(backend.url, self._store):
            backend.result_consumer = SharedResultConsumer(backend, self._store)
        if self._has_greenlets:
            _subscribe_on_demand(backend)


@cache
def _is_on_server(url: str | None, store: Store) -> bool:
    try:
        return Address(url).is_same_login(store.address)
    except ConfigError:
        return False


def _subscribe_on_demand(backend: RedisBackend) -> None:
    """On gevent, Celery subscribes to each result as its call is sent, which costs each job a connection."""
    unwatched: set[str] = set()
    watch = backend.add_pending_result

    def add_pending_result(result: AsyncResult, *args: Any, **kwargs: Any) -> object:
        watched = watch(result, *args, **kwargs)
        if result.id in unwatched:
            unwatched.remove(result.id)
            result.ready()  # It may have been published before the subscription.
        return watched

    backend.add_pending_result = add_pending_result
    backend.on_task_call = lambda producer, task_id: unwatched.add(task_id)
