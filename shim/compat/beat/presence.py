"""Letting `inspect ping` see a beat, for as long as that beat keeps ticking."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from shim.core.errors import BrokerError
from shim.core.interface.queue import Steps, queries, tables
from shim.interop import scopes

if TYPE_CHECKING:
    from shim.compat.app.base import Celery

_TABLE = "beat-nodes"
_RENEW_EVERY = 1.0
_LEASE = 5.0


def _table(app: Celery) -> str:
    return scopes.within(scopes.control(app.conf), _TABLE)


def live_beats(app: Celery, destination: Collection[str] | None = None) -> Steps[list[str]]:
    """The names of the beats that have remote control on and are not stuck."""
    table = _table(app)
    leases = yield from tables.read(table)
    if not leases:
        return []
    now = yield from queries.now()
    yield from tables.delete(table, *(name for name, until in leases.items() if float(until) < now))
    live = (name for name, until in leases.items() if float(until) >= now)
    return sorted(name for name in live if not destination or name in destination)


class Presence(threading.Thread):
    """Renews a beat's lease while its last tick is within `max_tick_age` seconds. 0 means no limit."""

    def __init__(self, app: Celery, node: str, max_tick_age: float) -> None:
        super().__init__(name="beat-presence", daemon=True)
        self._store = app.native.store
        self._table, self._node = _table(app), node
        self._max_tick_age = max_tick_age or float("inf")
        self._stopping = threading.Event()
        self.ticked()

    def ticked(self) -> None:
        self._ticked_at = time.monotonic()

    def run(self) -> None:
        while not self._stopping.is_set():
            if time.monotonic() - self._ticked_at <= self._max_tick_age:
                with suppress(BrokerError):  # The scheduler reports outages.
                    self._store.run(self._renew())
            self._stopping.wait(_RENEW_EVERY)
        with suppress(BrokerError):
            self._store.run(tables.delete(self._table, self._node))

    def _renew(self) -> Steps[None]:
        now = yield from queries.now()
        yield from tables.write(self._table, {self._node: str(now + _LEASE)})

    def stop(self) -> None:
        self._stopping.set()
        self.join(_LEASE)
