"""Celery's retry policy for sends, as the time for which a send tries to reach Redis."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from shim.core.interface.redis import outages
from shim.interop.protocols import CeleryConf

_WITHOUT_RETRIES = 0.25  # A connection that went stale while it was idle is still replaced.


def patience(conf: CeleryConf, options: Mapping[str, Any]) -> float | None:
    """None if the queue's own patience covers the policy, as it does Celery's default."""
    retry = conf.get("task_publish_retry") if options.get("retry") is None else options["retry"]
    policy = {**(conf.get("task_publish_retry_policy") or {}), **(options.get("retry_policy") or {})}
    retries = policy.get("max_retries")
    if not retry or retries == 0:
        return _WITHOUT_RETRIES
    if retries is None:
        return math.inf
    first, step, longest = (float(policy.get(f"interval_{name}", 1)) for name in ("start", "step", "max"))
    rising = int(min(retries, max(longest - first, 0) // step + 1 if step > 0 else 0))
    total = rising * (first + step * (rising - 1) / 2) + (retries - rising) * (longest if step > 0 else first)
    return total if total > outages.PATIENCE else None


def applied(conf: CeleryConf, options: Mapping[str, Any]) -> AbstractContextManager[None]:
    seconds = patience(conf, options)
    return nullcontext() if seconds is None else outages.patient_for(seconds)
