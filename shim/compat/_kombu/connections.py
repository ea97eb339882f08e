"""kombu connections to the broker, for health checks and feeds of an application's own. No job uses them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from kombu.connection import Connection, ConnectionPool

from shim.compat._kombu import redis_options
from shim.compat._kombu.queue_sizes import MeasuringConnection
from shim.core.errors import ConfigError
from shim.interop.redis_url import broker_url, core_url, is_redis

if TYPE_CHECKING:
    from kombu.messaging import Producer
    from kombu.pools import ProducerPool

    from shim.compat._config.settings import Settings
    from shim.compat.app.amqp import AMQP
    from shim.interop.protocols import CeleryApp


class Connections:
    """The part of `Celery` that hands out kombu's objects."""

    conf: "Settings"

    if TYPE_CHECKING:

        @cached_property
        def amqp(self) -> "AMQP": ...

    def connection(self, hostname: str | None = None, *args: Any, **options: Any) -> Connection:
        conf = self.conf
        # kombu's own default is amqp://localhost, which is never assumed here.
        url = hostname or broker_url(conf) or ("memory://" if conf.task_always_eager else core_url(conf))
        on_redis = isinstance(url, str) and is_redis(url)
        url, in_url = redis_options.split(url) if on_redis else (url, {})
        settings = {
            "userid": in_url.pop("username", conf.broker_user),
            "password": in_url.pop("password", conf.broker_password),
            "virtual_host": conf.broker_vhost,
            "port": conf.broker_port,
            "transport": conf.broker_transport,
            "ssl": conf.broker_use_ssl,
            "connect_timeout": conf.broker_connection_timeout,
            "login_method": conf.broker_login_method,
            "failover_strategy": conf.broker_failover_strategy,
        }
        given = {key: value for key, value in options.items() if value is not None}
        given["transport_options"] = {
            **(conf.broker_transport_options or {}),
            **in_url,
            **given.get("transport_options", {}),
        }
        made = MeasuringConnection(url, **{**settings, **dict(zip(settings, args, strict=False)), **given})
        if on_redis and hostname in (None, broker_url(conf)):
            made.app = cast("CeleryApp", self)
        return made

    broker_connection = connection

    def connection_for_read(self, url: str | None = None, **options: Any) -> Connection:
        return self.connection(url or self.conf.broker_read_url, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Connection:
        return self.connection(url, **options)

    def _check_connection(self, connection: object) -> None:
        """Nothing of the queue's travels on kombu, so a connection that leads elsewhere is refused."""
        if not isinstance(connection, Connection):
            return
        if _place(connection) not in map(_place, (self.connection_for_write(), self.connection_for_read())):
            raise ConfigError(
                f"This call was given a connection to {connection.as_uri()}, which is not the app's broker "
                "or has another global_keyprefix. "
                "Make a second app with that broker, and use that."
            )

    @property
    def pool(self) -> ConnectionPool:
        from kombu import pools

        pool: ConnectionPool = pools.connections[self.connection_for_write()]
        return pool

    @property
    def producer_pool(self) -> "ProducerPool":
        return self.amqp.producer_pool

    @contextmanager
    def connection_or_acquire(
        self, connection: Connection | None = None, pool: bool = True
    ) -> Iterator[Connection]:
        if connection is not None:
            yield connection
            return
        with self.pool.acquire(block=True) if pool else self.connection_for_write() as acquired:
            yield acquired

    @contextmanager
    def producer_or_acquire(self, producer: "Producer | None" = None) -> Iterator["Producer"]:
        if producer is not None:
            yield producer
            return
        with self.producer_pool.acquire(block=True) as acquired:
            yield acquired

    default_connection = connection_or_acquire
    default_producer = producer_or_acquire


def _place(connection: Connection) -> tuple[object, ...]:
    """It is the same for every spelling of one URL."""
    found = connection.info()
    database = str(found["virtual_host"]).strip("/") or "0"
    prefix = (connection.transport_options or {}).get("global_keyprefix") or ""
    return found["transport"], found["hostname"], found["port"], database, prefix
