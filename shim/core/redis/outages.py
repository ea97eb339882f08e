"""Which failures of a connection are worth another try, for how long, and what to say of the rest."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from shim.core.errors import AccessDenied, BrokerError, ConfigError
from shim.core.redis import driver
from shim.core.redis.address import Address
from shim.core.redis.driver import Fault

# With a timeout of 2 s for each try, an outage is reported within 4.4 s.
PATIENCE = 2.25

_NO_DATABASE = re.compile(r"DB index is out of range|SELECT is not allowed|unknown command .SELECT")

_patience: ContextVar[float] = ContextVar("shim.patience")


@contextmanager
def patient_for(seconds: float) -> Iterator[None]:
    """Make each request of this context try for that long, in place of `PATIENCE`."""
    token = _patience.set(seconds)
    try:
        yield
    finally:
        _patience.reset(token)


class Refused(BrokerError):
    """Redis is there, and will not run the command."""


class Outage:
    """What the callers of one process have seen of their server."""

    def __init__(self, address: Address) -> None:
        self.answered_at = 0.0
        self.leaving_since: float | None = None
        self._address = address
        self._failure: tuple[float, str] = (0.0, "")

    def set_leaving(self, is_leaving: bool) -> None:
        """For a worker that is leaving and owes nothing: all its requests together wait out one timeout."""
        self.leaving_since = (self.leaving_since or time.monotonic()) if is_leaving else None

    def _patient_since(self, started: float) -> float:
        leaving_since = self.leaving_since
        return min(started, max(leaving_since, self.answered_at)) if leaving_since else started

    def fail_with_the_others(self, started: float, own_failure: float) -> None:
        """Callers that queued for a connection during an outage do not each wait out a timeout."""
        failed_at, cause = self._failure
        if failed_at > self.answered_at and failed_at > max(
            self._patient_since(started) + _patience.get(PATIENCE), own_failure
        ):
            raise self._unreachable(cause)

    def is_refusal(self, error: Exception) -> bool:
        """Whether Redis refused the command itself, and not the connection's choice of database."""
        lacks_database = self._address.db and _NO_DATABASE.search(str(error))
        return driver.fault(error) is Fault.REFUSED and not lacks_database

    def pause_after(self, error: Exception, started: float, tries: int) -> float:
        """How long to wait before the next try. Raises if there is to be none."""
        cause = self._address.conceal(str(error)) or "no reply in time"
        fault = driver.fault(error)
        if fault is Fault.BAD_LOGIN and self._address.provider and tries == 1:
            # The token of an open connection has run out, and a new connection gets a new one.
            return 0.0
        if fault in (Fault.BAD_LOGIN, Fault.FORBIDDEN):
            raise AccessDenied(
                f"Redis at {self._address} denied access ({cause}). "
                f"Check the user and password in {self._address.parameter}."
            ) from None
        if fault is Fault.FULL:
            raise BrokerError(
                f"Redis at {self._address} is out of memory and refused the write. "
                "Let workers drain it, or raise maxmemory."
            ) from None
        if self.is_refusal(error):
            raise Refused(f"Redis at {self._address} refused a command: {cause}") from None
        if fault is Fault.REFUSED:
            raise ConfigError(
                f"Redis at {self._address} has no database {self._address.db} ({cause}). "
                f"Give database 0 in {self._address.parameter}."
            ) from None
        if fault is Fault.MOVED:
            self._address.follow(driver.moved_to(error))
        else:
            self._failure = (time.monotonic(), cause)
        if time.monotonic() - self._patient_since(started) > _patience.get(PATIENCE):
            raise self._unreachable(cause) from None
        return min(0.05 * (tries - 1), 0.25)

    def _unreachable(self, cause: str) -> BrokerError:
        error = BrokerError(
            f"Redis at {self._address} is unavailable ({cause.rstrip('.')}). "
            f"Check that it is running and that {self._address.parameter} is right."
        )
        error.is_unreachable = True
        return error
