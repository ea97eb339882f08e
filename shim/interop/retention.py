"""How long a Celery task's letters and history are kept."""

from __future__ import annotations

import math
from datetime import timedelta
from typing import TYPE_CHECKING

from shim.core.interface.queue import Retention

if TYPE_CHECKING:
    from shim.interop.protocols import CeleryConf, CeleryTask


def of_app(conf: CeleryConf) -> Retention:
    return Retention().changed(conf.get("shim_keep_letters"), conf.get("shim_keep_history"), "shim_")


def of_task(task: CeleryTask, default: Retention) -> Retention:
    options = getattr(task, "shim_options", None)
    return default.changed(options.get("keep_letters"), options.get("keep_history")) if options else default


def result_life(expires: float | timedelta | None) -> float:
    """A backend keeps a result for good if its `expires` is None or 0."""
    return (expires.total_seconds() if isinstance(expires, timedelta) else float(expires or 0)) or math.inf
