"""The fleet's workers and recent tasks, kept up to date from events."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeVar

from shim.compat.events import _records
from shim.compat.events._records import Task, Worker, heartbeat_expires

__all__ = ("State", "Task", "Worker", "heartbeat_expires")

T = TypeVar("T")
Pairs = Iterator[tuple[str, Task]]
Times = tuple[float, float | None]


def _touch(table: dict[str, T], key: str, limit: int, make: Callable[[], T]) -> tuple[T, bool]:
    """The key's entry and whether it is new. A full table drops the one that was touched longest ago."""
    created = key not in table
    table[key] = make() if created else table.pop(key)
    if len(table) > limit:
        del table[next(iter(table))]
    return table[key], created


class State:
    Task = Task
    Worker = Worker
    event_count = task_count = 0

    def __init__(
        self,
        callback: Callable[[State, dict[str, Any]], object] | None = None,
        max_workers_in_memory: int = 5000,
        max_tasks_in_memory: int = 10000,
        on_node_join: Callable[[_records.Worker], object] | None = None,
        on_node_leave: Callable[[_records.Worker], object] | None = None,
    ) -> None:
        self.event_callback, self.on_node_join, self.on_node_leave = callback, on_node_join, on_node_leave
        self.max_workers_in_memory, self.max_tasks_in_memory = max_workers_in_memory, max_tasks_in_memory
        self.workers: dict[str, _records.Worker] = {}
        self.tasks: dict[str, _records.Task] = {}
        self._names: set[str] = set()
        self._lock = threading.RLock()

    def event(self, event: dict[str, Any]) -> Any:
        """Returns `((the worker or task, whether it is new), the type without its group)`."""
        with self._lock:
            self.event_count += 1
            if self.event_callback:
                self.event_callback(self, event)
            group, _, subject = event["type"].partition("-")
            apply = {"task": self._task_event, "worker": self._worker_event}.get(group)
            return apply and (
                apply(subject, event, (event["timestamp"], event.get("local_received"))),
                subject,
            )

    def _worker_event(
        self, subject: str, event: dict[str, Any], times: Times
    ) -> tuple[_records.Worker, bool]:
        worker, created = self.get_or_create_worker(event["hostname"])
        worker.event(subject, *times, event)
        if subject == "offline":
            if self.on_node_leave:
                self.on_node_leave(worker)
                del self.workers[event["hostname"]]
        elif self.on_node_join and (created or subject == "online"):
            self.on_node_join(worker)
        return worker, created

    def _task_event(self, subject: str, event: dict[str, Any], times: Times) -> tuple[_records.Task, bool]:
        task, created = self.get_or_create_task(event["uuid"])
        if subject == "sent":
            task.client = event["hostname"]
        else:
            task.worker, _ = self.get_or_create_worker(event["hostname"])
            task.worker.event(None, *times)
        self.task_count += subject == "received"
        task.event(subject, *times, event)
        if task.name:
            self._names.add(task.name)
        if task.parent:
            task.parent.children.add(task)
        return task, created

    def get_or_create_worker(self, hostname: str, **kwargs: Any) -> tuple[_records.Worker, bool]:
        worker, created = _touch(
            self.workers, hostname, self.max_workers_in_memory, lambda: self.Worker(hostname)
        )
        worker.update(kwargs)
        return worker, created

    def get_or_create_task(self, uuid: str) -> tuple[_records.Task, bool]:
        return _touch(self.tasks, uuid, self.max_tasks_in_memory, lambda: self.Task(uuid, self))

    def freeze_while(self, fun: Callable[..., T], *args: Any, clear_after: bool = False, **kwargs: Any) -> T:
        with self._lock:
            try:
                return fun(*args, **kwargs)
            finally:
                if clear_after:
                    self.clear()

    def clear_tasks(self, ready: bool = True) -> None:
        """With `ready`, only those that have ended."""
        with self._lock:
            self.tasks = {uuid: task for uuid, task in self.tasks.items() if ready and not task.ready}

    def clear(self, ready: bool = True) -> None:
        with self._lock:
            self.clear_tasks(ready)
            self.workers, self.event_count, self.task_count = {}, 0, 0

    def itertasks(self, limit: int | None = None) -> Pairs:
        return islice(self.tasks.copy().items(), limit or None)

    def tasks_by_time(self, limit: int | None = None, reverse: bool = True) -> Pairs:
        ordered = sorted(self.itertasks(), key=lambda pair: pair[1].timestamp or 0, reverse=reverse)
        return islice(ordered, limit or None)

    tasks_by_timestamp = tasks_by_time

    def tasks_by_type(self, name: str, limit: int | None = None, reverse: bool = True) -> Pairs:
        return islice(
            (pair for pair in self.tasks_by_time(None, reverse) if pair[1].name == name), limit or None
        )

    def tasks_by_worker(self, hostname: str, limit: int | None = None, reverse: bool = True) -> Pairs:
        pairs = self.tasks_by_time(None, reverse)
        return islice(
            (pair for pair in pairs if pair[1].worker and pair[1].origin == hostname), limit or None
        )

    def task_types(self) -> list[str]:
        return sorted(self._names)

    def alive_workers(self) -> Iterator[_records.Worker]:
        return (worker for worker in list(self.workers.values()) if worker.alive)

    def __repr__(self) -> str:
        return f"<State: events={self.event_count} tasks={self.task_count}>"
