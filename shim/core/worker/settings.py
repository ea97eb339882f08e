"""What a worker is told at start-up."""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from shim.core.api.options import queue_name
from shim.core.durations import Duration, seconds
from shim.core.errors import ConfigError
from shim.core.model import selection
from shim.core.numbers import as_number, count

if TYPE_CHECKING:
    from shim.core.api.app import App
    from shim.core.worker.health.port import HealthPort

LEASE = 15.0


@dataclass
class WorkerSettings:
    queues: Sequence[str] = ()
    """Names and patterns. By default, the app's default queue and every queue that its tasks name."""
    concurrency: int | None = None
    name: str | None = None
    burst: bool = False
    lease: Duration | None = None
    """By default SHIM_LEASE, or 15 s."""
    control: bool = True
    """Whether it answers commands such as `idle` and `stop`."""
    info: dict[str, Any] = field(default_factory=dict)
    """More for its roster entry, as JSON."""
    queue_order: Literal["in turn", "as listed", "by name"] = "in turn"
    """Which queue goes first when the best jobs of several are in the same lane."""
    cron: bool = True
    """Whether it fires the app's cron tasks."""
    grace: Duration | None = None
    """How long a stop that names no time lets running jobs finish. By default they may take any time."""
    health: "HealthPort | None" = None
    health_row: int = 0
    """Which of the workers behind that port it is."""
    stuck_after: Duration | None = None
    """How long its event loop or supervisor may not run before /live fails. By default, the lease."""

    def served(self, app: "App") -> list[str]:
        if isinstance(self.queues, str):
            raise ConfigError(f"queues must be a list of names, such as [{self.queues!r}].")
        declared = (app.default_queue, *(task.settings.queue for task in app.tasks.values()))
        return list(dict.fromkeys(map(queue_name, self.queues or map(selection.exact, declared))))

    def slots(self, default: int) -> int:
        return default if self.concurrency is None else count(as_number(self.concurrency), "concurrency", 1)

    def lease_seconds(self) -> float:
        if self.lease is not None:
            return seconds(as_number(self.lease), "lease", positive=True)
        given = os.environ.get("SHIM_LEASE", "").strip()
        try:
            return seconds(float(given or LEASE), "SHIM_LEASE", positive=True)
        except ValueError:
            raise ConfigError(f"SHIM_LEASE must be a number of seconds above 0, not {given!r}.") from None

    def grace_seconds(self) -> float | None:
        return None if self.grace is None else seconds(as_number(self.grace), "grace")

    def stuck_seconds(self) -> float:
        if self.stuck_after is None:
            return self.lease_seconds()
        if not self.health:
            raise ConfigError("--stuck-after only changes when /live fails, so it needs --health-port.")
        return seconds(as_number(self.stuck_after), "--stuck-after", positive=True)

    def label(self) -> str:
        return self.name or socket.gethostname()
