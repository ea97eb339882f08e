"""Makes a kombu connection count and purge the core's jobs, as probes and autoscalers expect of a queue."""

from typing import Any

from kombu.connection import Connection, ConnectionPool

from shim.compat.translate import outbox
from shim.core import queries, transitions


class MeasuringConnection(Connection):
    app: Any = None

    def channel(self) -> Any:
        return _include_jobs(super().channel(), self.app)  # type: ignore[no-untyped-call]

    def clone(self, **kwargs: Any) -> Any:
        twin = super().clone(**kwargs)  # type: ignore[no-untyped-call]
        twin.app = None if "hostname" in kwargs else self.app
        return twin

    def Pool(self, limit: int | None = None, **kwargs: Any) -> Any:
        return _MeasuringPool(self, limit, **kwargs)


class _MeasuringPool(ConnectionPool):
    def new(self) -> Any:
        # kombu gives it a class of its own.
        pooled = super().new()  # type: ignore[no-untyped-call]
        channel = pooled.channel
        pooled.channel = lambda: _include_jobs(channel(), self.connection.app)
        return pooled


def _include_jobs(channel: Any, app: Any) -> Any:
    """`queue_declare`, `queue_purge` and `qsize` of kombu's Redis transport all come down to these three."""
    if app is None:
        return channel
    size, has_queue, purge = channel._size, channel._has_queue, channel._purge

    def waiting(queue: str) -> int:
        # Scheduled jobs are left out, as Celery's workers take those off the queue at once.
        found = outbox.run(app, queries.sizes()).get(queue)
        return found.ready + found.throttled if found else 0

    channel._size = lambda queue: size(queue) + waiting(queue)
    channel._has_queue = lambda queue, **options: has_queue(queue, **options) or waiting(queue) > 0
    channel._purge = lambda queue: purge(queue) + outbox.run(app, transitions.purge([queue]))
    return channel
