"""Builds, routes and publishes task messages. The name is Celery's; the messages become the core's jobs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from kombu.entity import Exchange, Queue

from shim.compat._send.publish import publish
from shim.compat._send.queues import Queues
from shim.compat.app import routes
from shim.compat.app.routes import Router
from shim.compat.utils.nodenames import anon_nodename
from shim.compat.utils.saferepr import saferepr
from shim.interop import messages, send_retries
from shim.interop.messages import Body, Embed, Headers, Properties

if TYPE_CHECKING:
    from kombu.pools import ProducerPool

    from shim.compat.app.base import Celery

__all__ = ("AMQP", "Queues", "task_message")

# Inside `AMQP`, methods have these names too.
_Queues = Queues
_Router = Router


Moment = date | timedelta | float | str
"""A time, or how long it is until then. Either may come as text."""


class task_message(NamedTuple):
    headers: Headers
    properties: Properties
    body: Body
    sent_event: dict[str, object] | None


class Defaults(NamedTuple):
    """What every send needs of the settings, read again only when they change."""

    router: Router
    queue: str
    serializer: str
    compression: str | None
    sent_event: bool
    repr_levels: int
    protocol: int
    has_retry_policy: bool
    version: int


def _time_header(option: str, value: Moment, now: datetime | None, app: Celery) -> str:
    """An ISO time from a datetime, or from seconds counted from now."""
    try:
        if isinstance(value, date):
            return value.isoformat()
        if isinstance(value, str) and not value.strip().replace(".", "", 1).isdigit():
            messages.moment(value)
            return value
        later = value if isinstance(value, timedelta) else timedelta(seconds=float(value))
        return messages.FromNow(((now or datetime.now(UTC)) + later).astimezone(app.timezone).isoformat())
    except (OverflowError, ValueError) as error:
        raise ValueError(f"{option} is out of range or not a time: {value!r}") from error
    except TypeError as error:
        raise TypeError(f"{option} must be a number of seconds or a datetime, not {value!r}") from error


class AMQP:
    queues_cls = Queues
    autoexchange: Callable[[str], Exchange] | None = None
    argsrepr_maxsize = 1024
    kwargsrepr_maxsize = 1024

    def __init__(self, app: Celery) -> None:
        self.app = app
        self._defaults: Defaults | None = None
        # A job is stored in protocol 2 whatever `task_protocol` says.
        self.task_protocols: dict[int, Callable[..., task_message]] = {1: self.as_task_v2, 2: self.as_task_v2}

    # Routing

    def Queues(
        self,
        queues: Mapping[str, Queue | Mapping[str, Any]] | Iterable[Queue | str] | None,
        create_missing: bool | None = None,
        autoexchange: Callable[[str], Exchange] | None = None,
        max_priority: int | None = None,
    ) -> _Queues:
        conf = self.app.conf
        routing_key = conf.task_default_routing_key or conf.task_default_queue
        missing_type = conf.task_create_missing_queue_exchange_type or "direct"
        return self.queues_cls(
            queues or [Queue(conf.task_default_queue, self.default_exchange, routing_key)],
            self.default_exchange,
            conf.task_create_missing_queues if create_missing is None else create_missing,
            autoexchange or self.autoexchange or partial(Exchange, type=missing_type),
            conf.task_queue_max_priority if max_priority is None else max_priority,
            routing_key,
        )

    def Router(self, queues: _Queues | None = None, create_missing: bool | None = None) -> _Router:
        create_missing = self.app.either("task_create_missing_queues", create_missing)
        return Router(self.routes, queues or self.queues, create_missing, app=self.app)

    @cached_property
    def queues(self) -> _Queues:
        return self.Queues(self.app.conf.task_queues)

    @property
    def default_queue(self) -> Queue:
        return self.queues[self.defaults.queue]

    @cached_property
    def default_exchange(self) -> Exchange:
        conf = self.app.conf
        return Exchange(
            conf.task_default_exchange or conf.task_default_queue, conf.task_default_exchange_type
        )

    @property
    def defaults(self) -> Defaults:
        conf = self.app.conf
        if self._defaults is None or self._defaults.version != conf.version:
            values = (
                conf.task_default_queue,
                conf.task_serializer,
                conf.task_compression,
                conf.task_send_sent_event,
                conf.task_repr_maxlevels,
                conf.task_protocol,
                send_retries.patience(conf, {}) is not None,
            )
            self._defaults = Defaults(self.Router(), *values, conf.version)
        return self._defaults

    @property
    def router(self) -> _Router:
        return self.defaults.router

    @router.setter
    def router(self, router: _Router) -> None:
        self._defaults = self.defaults._replace(router=router)

    @property
    def routes(self) -> Any:
        return routes.prepare(self.app.conf.task_routes)

    def flush_routes(self) -> None:
        self._defaults = None

    @property
    def producer_pool(self) -> ProducerPool:
        from kombu import pools

        pool: ProducerPool = pools.producers[self.app.connection_for_write()]
        return pool

    # Messages

    @cached_property
    def create_task_message(self) -> Callable[..., task_message]:
        return self.task_protocols[self.defaults.protocol]

    def as_task_v2(
        self,
        task_id: str,
        name: str,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        countdown: Moment | None = None,
        eta: Moment | None = None,
        *,
        create_sent_event: bool = False,
        shadow: str | None = None,
        ignore_result: bool | None = False,
        reply_to: str | None = None,
        now: datetime | None = None,
        expires: Moment | None = None,
        retries: int = 0,
        time_limit: float | None = None,
        soft_time_limit: float | None = None,
        root_id: str | None = None,
        parent_id: str | None = None,
        group_id: str | None = None,
        group_index: int | None = None,
        callbacks: list[dict[str, Any]] | None = None,
        errbacks: list[dict[str, Any]] | None = None,
        chain: list[dict[str, Any]] | None = None,
        chord: dict[str, Any] | None = None,
        origin: str | None = None,
        argsrepr: str | None = None,
        kwargsrepr: str | None = None,
        replaced_task_nesting: int = 0,
        stamped_headers: list[str] | None = None,
        **stamps: Any,
    ) -> task_message:
        args, kwargs = args or (), kwargs or {}
        if not isinstance(args, (list, tuple)):
            raise TypeError(f"`args` is a {type(args).__name__}. Pass a list or tuple, as in args=[value].")
        if not isinstance(kwargs, dict):
            if not hasattr(kwargs, "keys"):
                raise TypeError(f"`kwargs` is a {type(kwargs).__name__}. Pass a dict of names and values.")
            kwargs = dict(kwargs)
        due = countdown or eta
        due_at = _time_header("countdown" if countdown else "eta", due, now, self.app) if due else None
        levels = self.defaults.repr_levels
        if argsrepr is None:
            argsrepr = saferepr(args, self.argsrepr_maxsize, levels)
        if kwargsrepr is None:
            kwargsrepr = saferepr(kwargs, self.kwargsrepr_maxsize, levels) if kwargs else "{}"
        headers: Headers = {
            "lang": "py",
            "task": name,
            "id": task_id,
            "shadow": shadow,
            "eta": due_at,
            "expires": None if expires is None else _time_header("expires", expires, now, self.app),
            "group": group_id,
            "group_index": group_index,
            "retries": retries,
            "timelimit": [time_limit, soft_time_limit],
            "root_id": root_id or task_id,
            "parent_id": parent_id,
            "argsrepr": argsrepr,
            "kwargsrepr": kwargsrepr,
            "origin": origin or anon_nodename(),
            "ignore_result": ignore_result,
            "replaced_task_nesting": replaced_task_nesting,
            "stamped_headers": stamped_headers,
            "stamps": {header: stamps.get(header) for header in stamped_headers} if stamped_headers else {},
        }
        embed: Embed = {"callbacks": callbacks, "errbacks": errbacks, "chain": chain, "chord": chord}
        properties: Properties = {"correlation_id": task_id, "reply_to": reply_to or ""}
        return task_message(
            headers, properties, (args, kwargs, embed), _sent_event(headers) if create_sent_event else None
        )

    def send_task_message(self, producer: object, name: str, message: task_message, **options: Any) -> None:
        """Every call, retry and workflow step passes here. Options that are not known become properties."""
        publish(self, name, message, options)


def _sent_event(headers: Mapping[str, object]) -> dict[str, object]:
    event = {key: headers[key] for key in ("root_id", "parent_id", "retries", "eta", "expires")}
    event.update(
        uuid=headers["id"], name=headers["task"], args=headers["argsrepr"], kwargs=headers["kwargsrepr"]
    )
    return event
