"""Receives events."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from shim.compat._state import app_or_default
from shim.compat.events.event import decode
from shim.core.interface.queue import topics
from shim.interop import bindings, scopes

if TYPE_CHECKING:
    from shim.compat.app.base import Celery

__all__ = ("EventReceiver",)


class EventReceiver:
    """Calls the handler for each event's type, or else the one for "*". Set `should_stop` to end it."""

    app: Celery = None  # type: ignore[assignment]
    should_stop = False

    def __init__(
        self,
        channel: object = None,
        handlers: Mapping[str, Callable[[dict[str, Any]], object]] | None = None,
        routing_key: str = "#",
        node_id: str | None = None,
        app: Celery | None = None,
        *,
        accept: Iterable[str] | None = None,
        **queue_options: Any,
    ) -> None:
        self.app = app_or_default(app or self.app)
        self.app._check_connection(channel)
        self.channel = channel
        self.handlers = {} if handlers is None else handlers
        self.routing_key = routing_key
        self.accept = set(accept or (self.app.conf.event_serializer, "json"))

    def capture(self, limit: int | None = None, timeout: float | None = None, wakeup: bool = True) -> None:
        """Handle `limit` events. Raises `TimeoutError` if none comes for `timeout` seconds."""
        deque(self.itercapture(limit, timeout, wakeup), maxlen=0)

    def itercapture(
        self, limit: int | None = None, timeout: float | None = None, wakeup: bool = True
    ) -> Iterator[None]:
        handled, heard_at = 0, time.monotonic()
        with topics.watch(self.app.native.store, scopes.events_topic(self.app.conf)) as receive:
            while not self.should_stop and handled != (limit or -1):
                self.on_iteration()
                notice = receive(min(timeout or 1.0, 1.0))
                if notice is None:
                    if timeout and time.monotonic() - heard_at >= timeout:
                        raise TimeoutError(f"No event came for {timeout:g} s.")
                elif notice[1] is None:
                    self.on_consume_ready(self.channel, self.channel, [], wakeup=wakeup)
                elif self._receive(decode(notice[1], self.accept)):
                    handled, heard_at = handled + 1, time.monotonic()
                    yield

    def _receive(self, event: dict[str, Any]) -> bool:
        if wanted := bindings.as_on_rabbitmq(self.routing_key, event["type"].replace("-", ".")):
            self.process(event["type"], {**event, "local_received": time.time()})
        return wanted

    def process(self, type: str, event: dict[str, Any]) -> None:
        if handler := self.handlers.get(type) or self.handlers.get("*"):
            handler(event)

    def on_consume_ready(
        self, connection: object, channel: object, consumers: list[object], wakeup: bool = True, **kwargs: Any
    ) -> None:
        """This hook runs each time that the receiver has subscribed. There are no kombu `consumers`."""
        if wakeup:
            self.wakeup_workers(channel=channel)

    def on_iteration(self) -> None:
        """This hook runs at least once a second."""

    def wakeup_workers(self, channel: object = None) -> None:
        self.app.control.broadcast("heartbeat")
