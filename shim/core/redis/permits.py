"""Bounds how many connections a process's threads or greenlets use at once. The others wait in order."""

import _thread
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from shim.core import process

T = TypeVar("T")

# A waiter looks this often for permits that have lapsed.
_LOOK_EVERY = 1.0


class Ticket(Generic[T]):
    """One caller's wish for a connection, which it should need for no longer than `seconds`."""

    __slots__ = (
        "bell",
        "caller",
        "can_share",
        "carrier",
        "is_small",
        "passengers",
        "replies",
        "request",
        "seconds",
    )

    def __init__(self, request: T, seconds: float, is_small: bool = False, can_share: bool = False) -> None:
        self.request = request
        self.seconds = seconds
        self.is_small = is_small
        self.can_share = can_share
        """Whether another caller may send its request along with its own."""
        self.replies: list[object] = []
        """Its carrier puts the reply here."""
        self.caller = threading.get_ident()
        self.carrier: Ticket[T] | None = None
        self.passengers: list[Ticket[T]] = []
        self.bell: process.Lock | None = None

    def ring(self) -> None:
        bell, self.bell = self.bell, None
        if bell:
            bell.release()


class Permits(Generic[T]):
    """At most `limit` tickets hold a permit, and at most `small_limit` of the small ones.

    It cannot deadlock. A caller that holds a permit gets a second at once, as a signal handler may need to,
    and a permit lapses after its ticket's seconds, since a time limit may strike before it is given back.
    """

    def __init__(self, limit: int, small_limit: int = 0) -> None:
        self._limit, self._small_limit = limit, small_limit
        # Nothing yields while this is held, so a real lock suits greenlets too.
        self._lock = _thread.RLock()
        self._holders: dict[Ticket[T], float] = {}
        self._waiting: dict[Ticket[T], None] = {}

    def take(self, ticket: Ticket[T]) -> bool:
        """False after a wait that brought no permit. The caller then looks at its ticket, and asks again."""
        with self._lock:
            holders = self._holders
            if ticket.replies:
                return False
            if not holders and not self._waiting:
                holders[ticket] = time.monotonic() + ticket.seconds
            if ticket in holders:
                return True
            now = time.monotonic()
            for lapsed in [holder for holder, until in holders.copy().items() if until < now]:
                self.leave(lapsed)
            if ticket.carrier not in holders:
                if (
                    ticket in holders
                    or self._has_room(ticket)
                    or ticket.caller in (h.caller for h in holders)
                ):
                    self._grant(ticket)
                    return True
                self._waiting[ticket] = None
            bell = process.new_lock()
            bell.acquire()
            ticket.bell = bell
        bell.acquire(timeout=_LOOK_EVERY)
        return False

    def wait(self, ticket: Ticket[T]) -> None:
        """For a ticket that does not share."""
        while not self.take(ticket):
            pass

    def board(self, ticket: Ticket[T], size: Callable[[T], int], room: int) -> list[Ticket[T]]:
        """The waiting tickets whose requests this holder is to send too, of about `room` in all."""
        if self._waiting and ticket.can_share:
            with self._lock:
                for other in list(self._waiting):
                    if room <= 0:
                        break
                    if other.can_share:
                        other.carrier, room = ticket, room - size(other.request)
                        ticket.passengers.append(other)
                        self._waiting.pop(other, None)
        return ticket.passengers

    def leave(self, ticket: Ticket[T], *, has_failed: bool = False) -> None:
        """Give up a permit, or the wait for one. A failure wakes all who wait, who may share its cause."""
        with self._lock:
            self._waiting.pop(ticket, None)
            self._holders.pop(ticket, None)
            if self._waiting and (first := next(filter(self._has_room, list(self._waiting)), None)):
                self._grant(first)
                first.ring()
            for passenger in ticket.passengers:
                passenger.carrier = None
                passenger.ring()
            ticket.passengers = []
            if has_failed:
                for other in [*self._holders, *self._waiting]:
                    other.ring()

    def _has_room(self, ticket: Ticket[T]) -> bool:
        holders = self._holders
        if len(holders) >= self._limit:
            return False
        return not ticket.is_small or sum(holder.is_small for holder in holders) < self._small_limit

    def _grant(self, ticket: Ticket[T]) -> None:
        self._holders[ticket] = time.monotonic() + ticket.seconds
        self._waiting.pop(ticket, None)
