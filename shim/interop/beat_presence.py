"""Leases by which the dashboard sees that a beat runs, and `inspect ping` that it keeps ticking."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from shim.core.errors import BrokerError
from shim.core.interface.queue import Steps, queries, tables
from shim.interop import scopes
from shim.interop.beat_runs import BeatRuns

if TYPE_CHECKING:
    from shim.interop.protocols import CeleryApp

_TABLE = "beat-nodes"
_RUNNING = "running-beats"
_RENEW_EVERY = 1.0
_LEASE = 5.0


def _table(app: CeleryApp) -> str:
    return scopes.within(scopes.control(app.conf), _TABLE)


def live_beats(app: CeleryApp, destination: Collection[str] | None = None) -> Steps[list[str]]:
    """The names of the beats that have remote control on and are not stuck."""
    live = yield from _leased(_table(app))
    return sorted(name for name in live if not destination or name in destination)


def is_running(app: CeleryApp) -> Steps[bool]:
    """Whether the app has a beat, standalone or bridged, with remote control or without."""
    owner = BeatRuns(app).owner()
    return any(json.loads(field)[:-1] == owner for field in (yield from _leased(_RUNNING)))


@contextmanager
def running(app: CeleryApp) -> Iterator[None]:
    presence = Presence(app, json.dumps([*BeatRuns(app).owner(), os.urandom(6).hex()]), 0, _RUNNING)
    presence.start()
    try:
        yield
    finally:
        presence.stop(wait=_RENEW_EVERY)


def _leased(table: str) -> Steps[list[str]]:
    leases = yield from tables.read(table)
    if not leases:
        return []
    now = yield from queries.now()
    yield from tables.delete(table, *(name for name, until in leases.items() if float(until) < now))
    return [name for name, until in leases.items() if float(until) >= now]


class Presence(threading.Thread):
    """Renews a beat's lease while its last tick is within `max_tick_age` seconds. 0 means no limit."""

    def __init__(self, app: CeleryApp, node: str, max_tick_age: float, table: str = "") -> None:
        super().__init__(name="beat-presence", daemon=True)
        self._store = app.native.store
        self._table, self._node = table or _table(app), node
        self._max_tick_age = max_tick_age or float("inf")
        self._stopping = threading.Event()
        self.ticked()

    def ticked(self) -> None:
        self._ticked_at = time.monotonic()

    def run(self) -> None:
        with suppress(BrokerError):  # It clears the leases of beats that were killed.
            self._store.run(_leased(self._table))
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

    def stop(self, wait: float = _LEASE) -> None:
        self._stopping.set()
        self.join(wait)
