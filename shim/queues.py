"""The length of a Celery app's queue, wherever its jobs wait. It works in both modes, and without Celery."""

from dataclasses import dataclass
from functools import lru_cache

from shim.bridge.ops import broker
from shim.core.errors import ConfigError
from shim.core.interface.queue import queries
from shim.interop import gateway, redis_url
from shim.interop.backlog.redis_lists import CeleryLists
from shim.interop.protocols import CeleryApp

__all__ = ["QueueLength", "queue_length"]


@dataclass(frozen=True)
class QueueLength:
    shim: int
    """Jobs that wait on shim for a worker, or for room under a limit."""
    celery: int
    """Messages that wait on Celery's broker."""

    @property
    def total(self) -> int:
        return self.shim + self.celery


def queue_length(app: CeleryApp, queue: str | None = None) -> QueueLength:
    """How much work waits in a queue, by default in `task_default_queue`.

    `app` is a `shim.compat.Celery`. A server that cannot be reached raises `shim.BrokerError`.
    """
    if not hasattr(app, "native"):
        raise ConfigError(
            f"queue_length needs an app made by shim.compat.Celery, not {type(app).__name__}. "
            "Swap the module that creates it. A native app has `queue_sizes()`."
        )
    if not isinstance(queue, str | None):
        raise ConfigError(f"queue must be the name of a queue, not {type(queue).__name__}.")
    name = queue or app.conf.task_default_queue
    # Celery's side comes first, so that a message which moves meanwhile is not missed.
    on_celery = _on_celery(app, name)
    size = gateway.run(app, queries.sizes()).get(name, queries.QueueSize())
    return QueueLength(size.ready + size.throttled, on_celery)


def _on_celery(app: CeleryApp, queue: str) -> int:
    if redis_url.scheme(redis_url.broker_url(app.conf)) in ("", "memory"):
        return 0
    if broker.is_redis(app):
        return _lists(app).size(queue)
    with broker.connect(app) as opened:
        return broker.size(opened, queue) or 0


@lru_cache(maxsize=16)
def _lists(app: CeleryApp) -> CeleryLists:
    """An autoscaler asks often, so the connection is kept."""
    return CeleryLists(app)
