"""Discarding what waits in a queue, in both places where it can wait."""

import logging
from collections.abc import Collection
from typing import Any

from shim.compat.translate import connection, outbox
from shim.core import transitions
from shim.core.errors import BrokerError

log = logging.getLogger("shim.handover")


def purge(app: Any, queues: Collection[str]) -> int:
    """Celery's lists go first, as a worker may be moving their messages into the core."""
    return _purge_celery_lists(app, queues) + outbox.run(app, transitions.purge(queues))


def _purge_celery_lists(app: Any, queues: Collection[str]) -> int:
    if not connection.is_redis(connection.broker_url(app.conf)):
        return 0
    from shim.compat.handover.lists import CeleryLists

    lists = CeleryLists(app)
    try:
        return 0 if lists.is_cluster() else lists.purge(queues)
    except BrokerError as error:  # With SHIM_URL, the old broker may have been shut down for good.
        log.warning("Cannot purge Celery's own queues at broker_url: %s", error)
        return 0
