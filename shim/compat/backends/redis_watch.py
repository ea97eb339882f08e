"""Learns of changed results from Redis's messages, and reads the keys whenever one may have been missed."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Generator
from itertools import count
from time import sleep
from typing import TYPE_CHECKING

import redis

from shim.compat.backends.waiting import Round
from shim.core.errors import AccessDenied, BrokerError

if TYPE_CHECKING:
    from shim.compat.backends.redis import RedisBackend

logger = logging.getLogger("celery.backends.redis")

NOTICES_PER_ROUND = 1000
FAILURES = (redis.RedisError, BrokerError)


def is_outage(error: Exception) -> bool:
    """Whether waiting may cure it. A read-only replica is a master in the middle of a failover."""
    passing = isinstance(
        error, redis.ConnectionError | redis.TimeoutError | redis.ReadOnlyError | BrokerError
    )
    return passing and not isinstance(error, redis.AuthenticationError | AccessDenied)


def watch(backend: RedisBackend, pending: Collection[str], pause: Callable[[], float]) -> Generator[Round]:
    max_retries = backend.retry_policy.get("max_retries")
    # A lone result is read along with its subscription. Of many, those that are there already need none.
    is_lone = len(pending) == 1 and pause() >= 0.5 and backend._reads_plainly
    if not is_lone:
        yield from _read(backend, pending, pause, max_retries)
        max_retries = None
    task_ids = {backend.get_key_for_task(task_id).decode(): task_id for task_id in pending}
    with backend._store.listener.watch(*task_ids, key=next(iter(task_ids)) if is_lone else "") as receive:
        while True:
            published, unsure = [], set()
            notice = receive(pause())
            while notice:
                channel, record = notice
                if record is None:
                    unsure.add(task_ids[channel])
                else:
                    published.append((task_ids[channel], backend.decode_result(record)))
                notice = receive(0) if len(published) + len(unsure) < NOTICES_PER_ROUND else None
            if published or not unsure:
                yield published
            if unsure:
                yield from _read(
                    backend, [task_id for task_id in unsure if task_id in pending], pause, max_retries
                )
            max_retries = None


def _read(
    backend: RedisBackend, pending: Collection[str], pause: Callable[[], float], max_retries: int | None
) -> Generator[Round]:
    """One round with all that is stored, after an empty one for each failed try."""
    for retries in count():
        try:
            stored = list(backend._read_many(list(pending)))
        except FAILURES as error:
            if not is_outage(error) or retries == max_retries:
                raise
            if not retries:
                logger.warning("The result backend is unreachable (%s). Still waiting.", error)
            yield ()
            sleep(pause())
        else:
            yield stored
            return
