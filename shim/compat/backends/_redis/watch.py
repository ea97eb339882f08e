"""Learns of changed results from Redis's messages, and reads the keys whenever one may have been missed."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Collection, Generator
from itertools import count
from time import monotonic
from typing import TYPE_CHECKING

from shim.compat.backends._base.wait import Round
from shim.compat.backends._redis.errors import FAILURES, is_outage

if TYPE_CHECKING:
    from shim.compat.backends.redis import RedisBackend

logger = logging.getLogger("celery.backends.redis")

NOTICES_PER_ROUND = 1000
_SHARDED_READ_INTERVAL = 5.0


def watch(backend: RedisBackend, pending: Collection[str], pause: Callable[[], float]) -> Generator[Round]:
    max_retries = backend.retry_policy.get("max_retries")
    # A lone result is read along with its subscription. Of many, those that are there already need none.
    is_lone = len(pending) == 1 and pause() >= 0.5 and backend._reads_plainly and backend._is_one_server
    if not is_lone:
        yield from _read(backend, pending, pause, max_retries)
        max_retries = None
    task_ids = {backend.get_key_for_task(task_id).decode(): task_id for task_id in pending}
    with backend._store.listener.watch(*task_ids, key=next(iter(task_ids)) if is_lone else "") as receive:
        read_at = monotonic() + _SHARDED_READ_INTERVAL
        while True:
            published, unsure = [], set()
            notice = receive(pause())
            while notice:
                channel, stored = notice
                if stored is None:
                    unsure.add(task_ids[channel])
                else:
                    published.append((task_ids[channel], backend.decode_result(stored)))
                notice = receive(0) if len(published) + len(unsure) < NOTICES_PER_ROUND else None
            # A message between two nodes can be lost with no sign of it on this connection.
            if monotonic() > read_at and not backend._is_one_server:
                unsure, read_at = set(pending), monotonic() + _SHARDED_READ_INTERVAL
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
            time.sleep(pause())
        else:
            yield stored
            return
