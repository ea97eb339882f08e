"""Durations as users give them, and as Lua takes them."""

import math
from datetime import timedelta

from shim.core.errors import ConfigError

Duration = float | timedelta

# Lua prints larger numbers with an exponent.
_LONGEST = 500 * 365 * 86400


def seconds(value: object, name: str, *, positive: bool = False) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(number, bool) or not isinstance(number, int | float) or not math.isfinite(number):
        raise ConfigError(f"{name} must be a number of seconds or a timedelta, not {value!r}.")
    if number < 0 or (positive and number == 0):
        raise ConfigError(f"{name} must be {'more than 0' if positive else '0 or more'}, not {value!r}.")
    return float(number)


def milliseconds(duration: float) -> int:
    """Rounded up, so that nothing happens early."""
    return math.ceil(min(max(duration, 0), _LONGEST) * 1000)


def delay_ms(duration: float) -> int:
    """Scripts add it to a clock that they cut to the millisecond, so one more makes up for the cut."""
    return milliseconds(duration) + (duration > 0)


def expiry_ms(moment: float) -> int:
    """Cut as that clock is, so that a job never starts once it has expired."""
    return math.floor(min(max(moment, 0), _LONGEST) * 1000)
