"""A bridged worker's events. They go to Celery's broker, where Flower and other monitors listen."""

from __future__ import annotations

import logging
import os
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from shim.interop.hidden import masked_event

if TYPE_CHECKING:
    from celery import Celery
    from celery.events.dispatcher import EventDispatcher

# The supervisor sends heartbeats, and must be back at its lease well before that ends.
_TIMEOUT = 3.0
_SOCKET_TIMEOUTS = ("socket_timeout", "socket_connect_timeout", "read_timeout", "write_timeout")
_PAUSE_AFTER_FAILURE = 10.0

logger = logging.getLogger("shim.bridge")


class BrokerEvents:
    """`consumer.event_dispatcher`. No job waits for Celery's broker: its outage only drops events."""

    enabled = True

    def __init__(self, app: Celery, hostname: str) -> None:
        self.app, self.hostname, self.clock, self.pid = app, hostname, app.clock, os.getpid()
        self._dispatcher: EventDispatcher | None = None
        self._lock = threading.Lock()
        self._next_try = 0.0

    def after_fork(self) -> None:
        # The child keeps a reference, because collecting the connection could close it for the parent too.
        self._inherited, self._dispatcher, self._lock = self._dispatcher, None, threading.Lock()

    def send(self, type: str, **fields: Any) -> None:
        fields = masked_event(type, fields)
        with self._lock:
            if not self.enabled or time.monotonic() < self._next_try:
                return
            if self._dispatcher:
                with suppress(Exception):  # A broker drops a connection that has been idle, so try a new one.
                    self._dispatcher.send(type, **fields)
                    return
                self.close()
            try:
                self._connect().send(type, **fields)
            except Exception as error:
                if not self._next_try:
                    logger.warning("Events are dropped until Celery's broker takes them: %r", error)
                self._next_try = time.monotonic() + _PAUSE_AFTER_FAILURE
                self.close()
            else:
                self._next_try = 0.0

    def _connect(self) -> EventDispatcher:
        options = dict.fromkeys(_SOCKET_TIMEOUTS, _TIMEOUT)
        connection = self.app.connection_for_write(connect_timeout=_TIMEOUT, transport_options=options)
        dispatcher = self.app.events.Dispatcher(
            connection, hostname=self.hostname, buffer_while_offline=False
        )
        self._dispatcher, dispatcher.pid = dispatcher, self.pid
        connection.ensure_connection(max_retries=0)
        return dispatcher

    def flush(self) -> None:
        """Nothing is held back."""

    def close(self) -> None:
        dispatcher, self._dispatcher = self._dispatcher, None
        if dispatcher:
            with suppress(Exception):
                dispatcher.connection.collect(socket_timeout=_TIMEOUT)
