"""Waits out the claim that a lost worker left on a chord that Celery counts in its Redis backend.

In Celery 5.7, the member that completes a chord claims it for some seconds while it sends the body. If that
member's worker is lost and it runs again within those seconds, it sends nothing, and the chord never ends.
"""

import logging
import time
from typing import Any

from shim.interop.redis_backend import chord_keys, is_kind

# A longer claim is a standalone worker's, which its own member can take again.
_LONGEST_CLAIM = 3600
_LOOK_EVERY = 0.2

logger = logging.getLogger("celery.worker.request")


def wait_out(backend: Any, group_id: str) -> None:
    """Returns once the claim has lapsed, or its holder has sent the body and removed the chord's size."""
    if not is_kind(backend, "RedisBackend"):
        return
    try:
        client, keys = backend.client, chord_keys(backend, group_id)
        while 0 < client.pttl(keys.claim) <= _LONGEST_CLAIM * 1000 and client.exists(keys.size):
            time.sleep(_LOOK_EVERY)
    except Exception as error:  # The job must still run. The error's text may quote a URL.
        logger.warning("The claim on chord %s could not be read (%s)", group_id, type(error).__name__)
