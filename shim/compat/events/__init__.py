"""Monitoring events. They go through the queue's Redis, to whoever is listening at the time."""

from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from shim.compat.events.dispatcher import EventDispatcher
from shim.compat.events.event import Event, group_from
from shim.compat.events.receiver import EventReceiver

__all__ = ("Event", "EventDispatcher", "EventReceiver", "group_from")


class Events:
    """`app.events`."""

    def __init__(self, app: Any = None) -> None:
        self.app = app

    @cached_property
    def Dispatcher(self) -> Any:
        return self.app.subclass_with_self(EventDispatcher)

    @cached_property
    def Receiver(self) -> Any:
        return self.app.subclass_with_self(EventReceiver)

    @cached_property
    def State(self) -> Any:
        return self.app.subclass_with_self("shim.compat.events.state:State")

    def default_dispatcher(
        self, hostname: str | None = None, enabled: bool = True, buffer_while_offline: bool = False
    ) -> AbstractContextManager[EventDispatcher]:
        return self.Dispatcher(hostname=hostname, enabled=enabled)  # type: ignore[no-any-return]
