"""The route table: which side runs each call. It lives in the core's Redis and knows nothing of Celery."""

import logging
import os
import re
import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal, NamedTuple

from shim.core.errors import BrokerError, ConfigError
from shim.core.interface.queue import (
    GATHER,
    Selection,
    Steps,
    Store,
    check_text,
    patiently,
    queries,
    selection,
    tables,
)
from shim.interop import gateway
from shim.interop.as_celery import has_native_waiters
from shim.interop.bindings import is_broadcast

CACHE_LIFE = 1.0

Kind = Literal["swapped", "unswapped", "native"]

# It holds `route<TAB>pattern` -> percent, `task<TAB>name` -> Kind, `queue<TAB>name`, `rollout<TAB>name` ->
# the rollout that made this task's route, a change's stamp, and the time when a route last changed.
_TABLE, _STAMP, _ROUTED_AT = "routes", "stamp", "routed_at"
_OVERRULED = "overruled"

Changes = Mapping[str, str | None]
"""New values for the table's fields. None removes one."""

log = logging.getLogger("shim.bridge")


class Share(NamedTuple):
    percent: int
    """This share of the task's calls goes to shim."""
    reason: str
    """It is an operator's pattern, or one of swapped, native, default and unserved."""


class Routes:
    """`tasks` and `queues` are those that a shim worker has ever served. Nothing else is diverted."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        sections: dict[str, dict[str, str]] = defaultdict(dict)
        for field, value in fields.items():
            section, _, name = field.partition("\t")
            sections[section][name] = value
        self.fields = fields
        self.stamp = fields.get(_STAMP)
        self.routed_at = float(fields.get(_ROUTED_AT, 0))
        self.tasks = sections["task"]
        self.rollouts = sections["rollout"]
        self.queues = set(sections["queue"])
        self._selections = [Selection(entries.split("\t")) for entries in sections["queues"].values()]
        by_specificity = sorted(sections["route"], key=_specificity)
        self.patterns = {pattern: int(sections["route"][pattern]) for pattern in by_specificity}
        self._shares: dict[str, Share] = {}

    @property
    def started(self) -> bool:
        return self.stamp is not None

    def serves(self, queue: str | None) -> bool:
        return queue in self.queues or (queue is not None and any(queue in each for each in self._selections))

    def share(self, name: str) -> Share:
        if name not in self.tasks:
            return Share(0, "unserved")
        return self._shares.get(name) or self._shares.setdefault(name, self._look_up(name))

    def share_in(self, name: str, queue: str | None) -> Share:
        """The share of the task's calls to this queue, if that is known."""
        return self.share(name) if queue is None or self.serves(queue) else Share(0, "unserved")

    def _look_up(self, name: str) -> Share:
        if self.tasks[name] == "native":  # Celery could not run it.
            return Share(100, "native")
        if name in self.patterns:  # After a rollout, each task has a route of its own.
            return Share(self.patterns[name], name)
        for pattern, percent in self.patterns.items():
            if matches(pattern, name):
                return Share(percent, pattern)
        return Share(100, "swapped") if self.tasks[name] == "swapped" else Share(0, "default")

    def changed(self, changes: Changes) -> "Routes":
        return Routes(
            {field: value for field, value in {**self.fields, **changes}.items() if value is not None}
        )

    def routing(self, pattern: str, percent: int | None) -> Changes:
        """What an operator's route changes, or with None its removal.

        It ends the rollouts of its tasks. A route that one of them made gives way wherever this pattern
        would decide without it, or `route '*' celery` would leave behind all that was ever rolled out.
        """
        own = {f"route\t{check_text(pattern, 'A pattern')}": None if percent is None else str(percent)}
        rolled_out = [name for name in self.rollouts if matches(pattern, name)]
        without = self.changed(dict.fromkeys(f"route\t{name}" for name in rolled_out) | own)
        changes: dict[str, str | None] = {}
        for name in rolled_out:
            if name == pattern or without.share(name).reason == pattern:
                changes |= {f"route\t{name}": None, f"rollout\t{name}": None}
            else:
                changes[f"rollout\t{name}"] = _OVERRULED
        return changes | own

    def with_offer(self, tasks: Mapping[str, Kind]) -> "Routes":
        return Routes({**self.fields, **{f"task\t{name}": kind for name, kind in tasks.items()}})

    def raised_since(self, before: "Routes") -> list[str]:
        """The tasks of which more calls go to shim than did."""
        return [name for name in self.tasks if self.share(name).percent > before.share(name).percent]

    @cached_property
    def digest(self) -> int:
        """Unlike the stamp, it stays the same when a restarted worker offers what it had before."""
        return zlib.crc32(repr(sorted(item for item in self.fields.items() if item[0] != _STAMP)).encode())

    @cached_property
    def need_celery(self) -> bool:
        """Whether any of the application's tasks has a share on Celery. An empty table sends all there."""
        shares = [self.share(name).percent for name in self.tasks if not is_built_in(name)]
        return min(shares, default=0) < 100

    def goes_to_shim(self, headers: Mapping[str, object], queue: str | None) -> bool:
        """The root id decides, so that a call's retries and the workflow that it starts stay on one side."""
        if has_native_waiters(headers):  # Only shim's workers can tell them.
            return True
        percent = self.share(str(headers["task"])).percent if self.serves(queue) else 0
        if percent in (0, 100):
            return percent == 100
        root = str(headers.get("root_id") or headers["id"])
        return zlib.crc32(root.encode(errors="replace")) % 100 < percent


def is_built_in(name: str) -> bool:
    """Such a task is routed like any other, but is not among those that an operator knows and counts."""
    return name.startswith("celery.") or name == GATHER


def matches(pattern: str, name: str) -> bool:
    return pattern == name or fnmatchcase(name, pattern)


def _specificity(pattern: str) -> tuple[bool, int, int, str]:
    """Whole names come first, then the patterns that spell out most of one."""
    literal = re.sub(r"\[.+?\]|[*?]", "", pattern)
    return literal != pattern, -len(literal), pattern.count("*"), pattern


def percent_of(target: str) -> int:
    word = target.strip().lower()
    if word in ("shim", "celery"):
        return 100 if word == "shim" else 0
    if (number := re.fullmatch(r"([0-9]{1,3}) ?%", word)) and int(number[1]) <= 100:
        return int(number[1])
    raise ConfigError(
        f"A route is shim, celery, or shim's share as a whole percentage such as 10%, not {target!r}."
    )


def read() -> Steps[Routes]:
    return Routes((yield from tables.read(_TABLE)))


def _write(fields: Mapping[str, str]) -> Steps[None]:
    yield from tables.write(_TABLE, {**fields, _STAMP: os.urandom(8).hex()})


def put(pattern: str, percent: int | None) -> Steps[None]:
    while True:
        table = yield from read()
        if (yield from update(table, table.routing(pattern, percent), {}, {})):
            return


def remove(pattern: str) -> Steps[None]:
    yield from put(pattern, None)


def by_rollout(name: str, percent: int, rollout: str | None) -> dict[str, str | None]:
    """A task's own route. With no rollout's id it is as an operator's, and outranks every pattern."""
    return {f"route\t{name}": str(percent), f"rollout\t{name}": rollout}


def update(table: Routes, changes: Changes, expected: tables.Fields, others: tables.Fields) -> Steps[bool]:
    """Change routes and other tables at once, unless a route or an expected field is no longer as read."""
    if changes:
        routed_at = max((yield from queries.now()), table.routed_at + 1e-6)
        changes = {**changes, _ROUTED_AT: str(routed_at), _STAMP: os.urandom(8).hex()}
    unchanged = {(_TABLE, _ROUTED_AT): table.fields.get(_ROUTED_AT), **expected}
    fields = {(_TABLE, field): value for field, value in changes.items()}
    return (yield from tables.update(unchanged, {**fields, **others}))


def offer(tasks: Mapping[str, Kind], *workers: Iterable[str]) -> Steps[None]:
    """Record each worker's queues, and their tasks. Swapped tasks move, unless a route says otherwise."""
    served: dict[str, str] = {}
    for each in map(Selection, workers):
        served |= {f"queue\t{queue}": "" for queue in each.names if not is_broadcast(queue)}
        if each.patterns:
            entries = "\t".join([*each.patterns, *map(selection.exclusion, each.excluded)])
            served[f"queues\t{entries}"] = entries
    yield from _write({f"task\t{name}": kind for name, kind in tasks.items()} | served)


def restore(known: Routes, stored: Routes) -> Steps[bool]:
    """Put back what Redis has lost since `known` was read, and return whether there was any.

    Tasks and queues are only ever added. Of two sets of an operator's routes, the later one holds.
    """
    served = (field for field in known.fields if field.startswith(("task\t", "queue\t", "queues\t")))
    lost = {field: known.fields[field] for field in served if field not in stored.fields}
    if known.routed_at > stored.routed_at or (known.patterns and not stored.started):
        chosen = ("route\t", "rollout\t")
        undone = stored.fields.keys() - known.fields.keys()
        yield from tables.delete(_TABLE, *(field for field in undone if field.startswith(chosen)))
        lost |= {field: value for field, value in known.fields.items() if field.startswith(chosen)}
        lost[_ROUTED_AT] = str(known.routed_at)
    if lost:
        yield from _write(lost)
    return bool(lost)


class Cache:
    """The table as of a second ago. While Redis is away it stays as it was, and callers do not wait."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._routes = Routes({})
        self._stale_at = 0.0
        self._recovery: threading.Thread | None = None

    def get(self) -> Routes:
        if not self._stale_at and gateway.is_in_job(self._store):
            # With no table the send would go to Celery's broker, which may have no worker left.
            patiently(self._refresh)
        if time.monotonic() >= self._stale_at and not (self._recovery and self._recovery.is_alive()):
            try:
                self._refresh()
            except BrokerError as error:
                log.warning("%s Keeping the routes as they were last read.", error)
                self._recovery = threading.Thread(
                    target=patiently, args=[self._refresh], name="shim-routes", daemon=True
                )
                self._recovery.start()
        return self._routes

    def _refresh(self) -> None:
        asked_at = time.monotonic()
        if self._store.run(tables.get(_TABLE, _STAMP)) != self._routes.stamp:
            self._routes = self._store.run(read())
        self._stale_at = asked_at + CACHE_LIFE


class Copy:
    """A worker's copy of the table, from which Redis gets it back after losing writes.

    A sender's cache may be hours old, so only workers, which look all the time, keep one.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.routes = Routes({})
        self.was_lost = False
        """Whether the last `sync` found that Redis had lost part of the table."""

    def sync(self) -> None:
        run, self.was_lost = self._store.run, False
        if run(tables.get(_TABLE, _STAMP)) == self.routes.stamp:
            return
        stored = run(read())
        self.was_lost = run(restore(self.routes, stored))
        if self.was_lost:
            log.warning("Redis had lost routes, as after a restart with no persistence. They are restored.")
        self.routes = run(read()) if self.was_lost else stored
