"""A replayed call has all of its retries again, and its attempts go on counting."""

from collections.abc import Mapping
from typing import Any

from shim.core.interface.queue import Delivery

EARLIER = "shim_earlier_attempts"
"""The header that counts the attempts before the last replay. A retry keeps it, like any other."""


def attempt_number(headers: Mapping[str, Any], delivery: Delivery) -> int:
    """`headers` are as they were stored."""
    retries, earlier = headers.get("retries"), headers.get(EARLIER)
    spent = (retries if isinstance(retries, int) else 0) + (earlier if isinstance(earlier, int) else 0)
    return delivery.attempt_number + spent


def fresh_headers(headers: Mapping[str, Any], delivery: Delivery) -> dict[str, Any]:
    """What to change. Each of Celery's retries is a new delivery, so only a replay has a later attempt."""
    if delivery.attempt_number == 1:
        return {}
    return {"retries": 0, EARLIER: attempt_number(headers, delivery) - 1}
