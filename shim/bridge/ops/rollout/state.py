"""A rollout as Redis holds it. One script changes it together with its routes, so a kill splits nothing."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from shim.bridge.ops import routes
from shim.bridge.ops.rollout.figures import Figures
from shim.core.errors import ConfigError
from shim.core.interface.queue import Steps, tables

TABLE = "rollouts"
"""A table of pattern -> a `Rollout` as JSON."""
RUNNING_TABLE = "running-rollouts"
"""It has the same patterns while they run, so that a worker finds that out with a small read."""

State = Literal["moving", "done", "rolled back", "too rare", "unserved", "stopped"]


@dataclass
class Plan:
    steps: list[int] = field(default_factory=lambda: [1, 10, 50, 100])
    min_calls: int = 100
    hold: float = 300.0
    max_wait: float | None = None

    def __post_init__(self) -> None:
        if self.steps[-1:] != [100] or self.steps[0] < 1 or self.steps != sorted(set(self.steps)):
            given = ",".join(map(str, self.steps))
            raise ConfigError(
                f"The steps must rise from 1 or more and end at 100, as in 1,10,50,100: {given}"
            )
        if self.min_calls < 1:
            raise ConfigError("A step needs at least 1 call to be judged by.")
        if not all(0 <= seconds < math.inf for seconds in (self.hold, self.max_wait or 0)):
            raise ConfigError("A rollout's times must be 0 seconds or more.")

    @property
    def longest_step(self) -> float:
        return max(60 * self.hold, 600) if self.max_wait is None else self.max_wait

    @property
    def patience(self) -> float:
        """The seconds for which shim may lack a worker, and that lie between two samples of its backlog."""
        return min(max(self.hold / 10, 3), 30)


def parse_steps(text: str) -> list[int]:
    words = [word.strip().removesuffix("%").strip() for word in text.split(",")]
    if not all(word.isdecimal() and len(word) <= 3 for word in words):
        raise ConfigError(f"The steps are whole percentages, as in 1,10,50,100, not {text!r}.")
    return list(map(int, words))


@dataclass
class Backlog:
    """A task's late jobs on shim, since their number last fell."""

    waiting: int = 0
    sampled_at: float = 0.0
    sampled: int = 0
    first: int = 0
    first_on_celery: int | None = None
    rises: int = 0
    has_fallen: bool = False


@dataclass
class TaskRollout:
    percent: int
    since: float
    """When this step began."""
    state: State = "moving"
    reason: str = ""
    """What it waits for, or why it ended. `figures` has the numbers."""
    shim: Figures = field(default_factory=Figures)
    celery: Figures = field(default_factory=Figures)
    """These two are what it is judged by. The next three are the totals from which they are counted."""
    shim_at_step: Figures = field(default_factory=Figures)
    celery_at_step: Figures = field(default_factory=Figures)
    celery_at_start: Figures = field(default_factory=Figures)
    looks: int = 0
    looked_at: list[int] = field(default_factory=lambda: [0, 0])
    """The calls on shim and on Celery at the last look."""
    backlog: Backlog = field(default_factory=Backlog)
    unserved_since: float | None = None
    is_rare: bool = False

    @property
    def figures(self) -> str:
        late = f", {self.backlog.waiting:,} waiting" if self.backlog.waiting else ""
        return f"shim: {self.shim}{late}. Celery: {self.celery}."


@dataclass
class Rollout:
    pattern: str
    id: str
    plan: Plan
    tasks: dict[str, TaskRollout]
    command: str = ""
    """The id of the command that drives it. With none, workers do."""
    driven_at: float = 0.0
    judged_at: float = 0.0
    returning_since: float | None = None
    """It is set from a rollback until the waiting jobs are back on Celery."""
    returned: int = 0
    notes: list[str] = field(default_factory=list)
    has_unseen_rollback: bool = False
    """Whether workers rolled a task back while its command was gone."""

    def named(self, state: State) -> list[str]:
        return [name for name, task in self.tasks.items() if task.state == state]

    @property
    def is_running(self) -> bool:
        return bool(self.named("moving")) or self.returning_since is not None

    def encode(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))


def decode(stored: str) -> Rollout:
    def task(fields: dict[str, Any]) -> TaskRollout:
        counted = ("shim", "celery", "shim_at_step", "celery_at_step", "celery_at_start")
        fields |= {name: Figures(**fields[name]) for name in counted}
        fields["backlog"] = Backlog(**fields["backlog"])
        return TaskRollout(**fields)

    found = json.loads(stored)
    tasks = {name: task(fields) for name, fields in found["tasks"].items()}
    return Rollout(**found | {"plan": Plan(**found["plan"]), "tasks": tasks})


def read(pattern: str) -> Steps[str | None]:
    return (yield from tables.get(TABLE, pattern))


def read_all() -> Steps[list[Rollout]]:
    """Those that run come first, and then the latest."""
    found = map(decode, (yield from tables.read(TABLE)).values())
    return sorted(found, key=lambda rollout: (not rollout.is_running, -rollout.judged_at))


def running() -> Steps[list[str]]:
    return sorted((yield from tables.read(RUNNING_TABLE)))


def commit(
    rollout: Rollout, stored: str | None, table: routes.Routes, changes: Mapping[str, str | None]
) -> Steps[bool]:
    """Store it, with changes to the route table, unless either has changed since it was read."""
    own = {
        (TABLE, rollout.pattern): rollout.encode(),
        (RUNNING_TABLE, rollout.pattern): rollout.id if rollout.is_running else None,
    }
    return (yield from routes.update(table, changes, {(TABLE, rollout.pattern): stored}, own))
