"""Which rows are an app's. A row names its queue by namespace and address, so apps can share a table.

One Redis may have several addresses. So each process tells it the name that it writes, for workers to read.
"""

import time
from weakref import WeakKeyDictionary

from shim.core.interface.queue import App, Steps, Store, queries, tables

_NAMES, _SWEEPS, _LAST = "outbox-names", "outbox", "swept"
_KEEP_FOR = 60.0

_known: WeakKeyDictionary[Store, tuple[float, set[str]]] = WeakKeyDictionary()


def of(app: App) -> str:
    return f"{app.store.prefix}@{app.store.address}"


def stored() -> Steps[set[str]]:
    return set((yield from tables.read(_NAMES)))


def adopt(name: str) -> Steps[None]:
    yield from tables.write(_NAMES, {name: ""})


def exchange(app: App, *, is_fresh: bool = False) -> set[str]:
    """Tell Redis this process's name for the app, and give all that it has been told."""
    stale_at, names = _known.get(app.store, (0.0, set()))
    if is_fresh or time.monotonic() > stale_at:
        if of(app) not in (names := app.store.run(stored())):
            app.store.run(adopt(of(app)))
            names.add(of(app))
        _known[app.store] = time.monotonic() + _KEEP_FOR, names
    return names


def note_sweep() -> Steps[None]:
    yield from tables.write(_SWEEPS, {_LAST: str((yield from queries.now()))})


def last_sweep() -> Steps[float]:
    return float((yield from tables.get(_SWEEPS, _LAST)) or 0)
