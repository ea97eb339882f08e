"""Celery's priority numbers as steps from the core's middle lane.

On Redis, 0 runs first, so the numbers step down from it. On RabbitMQ the highest runs first, so they step up.
"""

from bisect import bisect
from functools import cached_property
from typing import TYPE_CHECKING

from shim.core.errors import ConfigError
from shim.core.interface.queue import HIGHEST, LOWEST, Lanes, tables
from shim.interop import gateway, redis_url

if TYPE_CHECKING:
    from shim.interop.protocols import CeleryApp

_TABLE, _FIELD = "compat", "priority_direction"
_LANES = Lanes()
_REDIS_STEPS = (0, 3, 6, 9)


def is_lane(priority: object) -> bool:
    return isinstance(priority, str) and not priority.strip().removeprefix("-").isdigit()


def check_lane(priority: int | str | None) -> None:
    if priority and is_lane(priority):
        _LANES.priority(str(priority))


class Priorities:
    def __init__(self, app: "CeleryApp") -> None:
        self._app = app

    @cached_property
    def direction(self) -> str:
        """The namespace remembers it, so that pointing `broker_url` at Redis later inverts nothing."""
        app = self._app
        chosen = str(app.conf.get("shim_priority_direction") or "").strip().lower()
        if chosen not in ("", "up", "down"):
            raise ConfigError(f'shim_priority_direction must be "up" or "down", not {chosen!r}.')
        if chosen:
            gateway.run(app, tables.write(_TABLE, {_FIELD: chosen}))
            return chosen
        from_amqp = "amqp" in redis_url.scheme(redis_url.broker_url(app.conf))
        return gateway.run(app, tables.setdefault(_TABLE, _FIELD, "up" if from_amqp else "down"))

    @property
    def is_amqp(self) -> bool:
        """Whether the application follows RabbitMQ's rules, as it does even after it has left RabbitMQ."""
        return self.direction == "up"

    @cached_property
    def _steps(self) -> list[int]:
        steps = (self._app.conf.broker_transport_options or {}).get("priority_steps") or _REDIS_STEPS
        return sorted(map(int, steps))

    def offset(self, priority: int | str | None) -> int:
        """`priority` is Celery's number, or the name of one of the core's lanes."""
        if not priority:
            return 0
        if is_lane(priority):
            return _LANES.priority(str(priority))
        number = int(priority)
        if self.is_amqp:
            return min(max(number, 0), HIGHEST)
        return max(-self._steps[max(bisect(self._steps, number) - 1, 0)], LOWEST)

    def number(self, lane: str) -> int:
        """The number nearest to a lane, for Celery's broker. Its default is one end of its scale."""
        steps = _LANES.priority(lane)
        if "amqp" in redis_url.scheme(redis_url.broker_url(self._app.conf)):
            return max(steps, 0)
        return self._steps[-1] if steps < 0 else 0
