"""Makes a pool of redis-py wait for a connection, where it would raise at its limit."""

from typing import Any

from shim.core.interface.process import PerProcess
from shim.core.interface.redis import Permits, Ticket, redis

# A connection that is kept for longer, as by a subscription, stops counting, so no wait is endless.
_LONGEST_USE = 5.0


def wait_at_limit(pool: redis.ConnectionPool, limit: int) -> None:
    """redis-py's blocking pool suits no Sentinel, and loses a place when a time limit strikes in it."""
    get, release = pool.get_connection, pool.release
    permits: PerProcess[Permits[None]] = PerProcess(lambda: Permits(limit))
    tickets: dict[int, Ticket[None]] = {}

    def get_connection(*args: Any, **kwargs: Any) -> object:
        ticket = Ticket(None, _LONGEST_USE)
        try:
            permits.get().wait(ticket)
            connection = get(*args, **kwargs)
        except BaseException:
            permits.get().leave(ticket)
            raise
        tickets[id(connection)] = ticket
        return connection

    def release_connection(connection: Any) -> None:
        ticket = tickets.pop(id(connection), None)
        try:
            release(connection)
        finally:
            if ticket:
                permits.get().leave(ticket)

    pool.max_connections = 2**31
    vars(pool).update(get_connection=get_connection, release=release_connection)
