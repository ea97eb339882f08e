"""Makes a kombu connection count and purge the core's jobs, as probes and autoscalers expect of a queue."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kombu.connection import Connection, ConnectionPool

from shim.compat._kombu.redis_options import with_provider
from shim.core.interface.queue import queries, transitions
from shim.core.interface.redis import redis
from shim.interop import gateway, kombu_private

if TYPE_CHECKING:
    from shim.interop.backlog.redis_lists import CeleryLists
    from shim.interop.protocols import CeleryApp


class MeasuringConnection(Connection):
    app: "CeleryApp | None" = None

    def channel(self) -> Any:
        return _include_jobs(super().channel(), self.app)  # type: ignore[no-untyped-call]

    def create_transport(self) -> Any:
        return with_provider(super().create_transport())  # type: ignore[no-untyped-call]

    def clone(self, **kwargs: Any) -> "MeasuringConnection":
        twin: MeasuringConnection = super().clone(**kwargs)  # type: ignore[no-untyped-call]
        twin.app = None if "hostname" in kwargs else self.app
        return twin

    def Pool(self, limit: int | None = None, **kwargs: Any) -> ConnectionPool:
        return _MeasuringPool(self, limit, **kwargs)


class _MeasuringPool(ConnectionPool):
    def new(self) -> Any:
        pooled = super().new()  # type: ignore[no-untyped-call]
        if isinstance(pooled, MeasuringConnection):  # Only an older kombu keeps our class.
            return pooled
        channel, create_transport = pooled.channel, pooled.create_transport
        pooled.create_transport = lambda: with_provider(create_transport())
        pooled.channel = lambda: _include_jobs(channel(), self.connection.app)
        return pooled


def _include_jobs(channel: Any, app: "CeleryApp | None") -> Any:
    if app is None:
        return channel
    purge, bind = channel.queue_purge, channel.queue_bind

    def waiting(queue: str) -> int:
        # Scheduled jobs are left out, as Celery's workers take those off the queue at once.
        found = gateway.run(app, queries.sizes()).get(queue)
        return found.ready + found.throttled if found else 0

    # A Cluster refuses kombu's commands, which span slots and follow no redirection.
    def whole_size(size: Callable[[str], int], queue: str) -> int:
        try:
            return size(queue) + waiting(queue)
        except redis.ResponseError:
            return _lists(app).size(queue) + waiting(queue)

    def exists(has_queue: Callable[[str], bool], queue: str) -> bool:
        try:
            return has_queue(queue) or waiting(queue) > 0
        except redis.ResponseError:
            return _lists(app).size(queue) + waiting(queue) > 0

    def purge_both(queue: str, **options: object) -> int:
        try:
            purged = int(purge(queue, **options))
        except redis.ResponseError:
            purged = _lists(app).purge([queue])
        return purged + gateway.run(app, transitions.purge([queue]))

    def bind_if_possible(*binding: object, **options: object) -> None:
        """A probe binds as it declares. Whatever needs a binding that a Cluster refused is refused too."""
        try:
            bind(*binding, **options)
        except redis.ResponseError:
            if not _lists(app).is_sharded():
                raise

    kombu_private.measure_queues_with(channel, whole_size, exists)
    channel.queue_purge, channel.queue_bind = purge_both, bind_if_possible
    return channel


def _lists(app: "CeleryApp") -> "CeleryLists":
    from shim.interop.backlog.redis_lists import CeleryLists

    return CeleryLists(app)
