"""Sends events."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from shim.compat._state import app_or_default
from shim.compat.events.event import CLOCK, Event, encode, group_from
from shim.compat.utils.nodenames import anon_nodename
from shim.core.errors import BrokerError
from shim.core.interface.queue import log_outage, topics
from shim.interop import scopes
from shim.interop.hidden import masked_event

if TYPE_CHECKING:
    from shim.compat.app.base import Celery

__all__ = ("EventDispatcher",)


class EventDispatcher:
    """It needs no connection. An event that Redis is away for is dropped, and never fails a job."""

    app: Celery = None  # type: ignore[assignment]
    clock = CLOCK

    def __init__(
        self,
        connection: object = None,
        hostname: str | None = None,
        enabled: bool = True,
        channel: object = None,
        buffer_while_offline: bool = True,
        app: Celery | None = None,
        serializer: str | None = None,
        groups: Iterable[str] | None = None,
    ) -> None:
        self.app = app_or_default(app or self.app)
        self.app._check_connection(connection)
        self.hostname, self.enabled = hostname or anon_nodename(), enabled
        self.serializer = serializer or self.app.conf.event_serializer
        self.groups = set(groups or ())
        self.pid = os.getpid()

    def send(
        self, type: str, blind: bool = False, retry: bool = False, retry_policy: object = None, **fields: Any
    ) -> None:
        if not self.enabled or (self.groups and group_from(type) not in self.groups):
            return
        origin = {"hostname": self.hostname, "utcoffset": -time.localtime().tm_gmtoff / 3600, "pid": self.pid}
        event = Event(
            type, origin | {"clock": None if blind else self.clock.forward()}, **masked_event(type, fields)
        )
        topic = scopes.events_topic(self.app.conf)
        try:
            self.app.native.store.run(topics.publish(topic, encode(event, self.serializer)))
        except BrokerError as error:
            log_outage(error)

    def enable(self) -> None:
        self.enabled = True

    def disable(self) -> None:
        self.enabled = False

    def flush(self) -> None:
        """Nothing is held back."""

    close = flush

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
