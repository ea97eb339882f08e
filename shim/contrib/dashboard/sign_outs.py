"""The sessions that were signed out. They are in Redis, so that every dashboard process refuses them."""

from shim.core.interface.queue import Steps, queries, tables

_TABLE = "signed-out"


def includes(session_id: str) -> Steps[bool]:
    return (yield from tables.get(_TABLE, session_id)) is not None


def add(session_id: str, life: float) -> Steps[None]:
    """It also forgets those whose cookies have expired by now."""
    now, known = (yield from queries.now()), (yield from tables.read(_TABLE))
    yield from tables.write(_TABLE, {session_id: str(now + life)})
    yield from tables.delete(_TABLE, *(each for each, until in known.items() if float(until) < now))
