"""Discarding what waits in a queue, in both places where it can wait."""

import logging
from collections.abc import Collection

from shim.core.errors import BrokerError, ConfigError
from shim.core.interface.queue import transitions
from shim.interop import gateway, redis_url
from shim.interop.backlog import sqs
from shim.interop.protocols import CeleryApp

log = logging.getLogger("shim.handover")


def purge(app: CeleryApp, queues: Collection[str]) -> int:
    """Celery's queues go first, as their messages may be on their way into the core."""
    try:
        on_celery = _purge_sqs(app, queues) if sqs.is_sqs(app) else _purge_lists(app, queues)
    except (BrokerError, ConfigError) as error:  # With SHIM_URL, the old broker may be gone for good.
        log.warning("Cannot purge Celery's own queues at broker_url: %s", error)
        on_celery = 0
    return on_celery + gateway.run(app, transitions.purge(queues))


def _purge_sqs(app: CeleryApp, queues: Collection[str]) -> int:
    with app.connection_for_write() as broker:
        return sum(found.purge() for found in map(sqs.SqsQueues(broker).find, queues) if found)


def _purge_lists(app: CeleryApp, queues: Collection[str]) -> int:
    if not redis_url.is_redis(redis_url.broker_url(app.conf)):
        return 0
    from shim.interop.backlog.redis_lists import CeleryLists

    return CeleryLists(app).purge(queues)
