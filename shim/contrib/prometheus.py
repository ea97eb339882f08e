"""A collector for the official Prometheus client. It reads Redis, so one covers the whole fleet."""

from collections.abc import Iterator
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from shim.contrib.monitor.schedules import due_ticks
from shim.contrib.monitor.search import ENDED
from shim.contrib.monitor.snapshot import Snapshot, snapshot
from shim.contrib.monitor.subject import Subject
from shim.contrib.monitor.tasks import TaskFigures, task_figures
from shim.core.errors import BrokerError
from shim.core.interface.queue import App, Distribution, distribution

_BUCKETS = (0.01, 0.05, 0.25, 1.0, 5.0, 25.0, 100.0, 500.0, 2500.0)
"""A few of the stored bounds, since each is a series for every task."""
_QUEUE_GAUGES = {
    "oldest_wait": ("shim_queue_oldest_wait_seconds", "How long the oldest ready job has waited."),
    "workers": ("shim_queue_workers", "Live workers that read the queue."),
    "paused": ("shim_queue_paused", "1 while the queue is paused."),
}


class QueueCollector(Collector):
    """`REGISTRY.register(QueueCollector(app))`, with a native, compat or bridged app."""

    def __init__(self, app: Any) -> None:
        self._subject = Subject(app)

    def describe(self) -> list[Metric]:
        """Without this, registering would collect, and so connect."""
        return []

    def collect(self) -> Iterator[Metric]:
        app = self._subject.native
        try:
            found = [*_fleet(snapshot(app)), *_tasks(task_figures(app)), _cron(app)]
        except BrokerError:
            found = []
        yield GaugeMetricFamily("shim_up", "1 if Redis answered.", bool(found))
        yield from found


def _fleet(state: Snapshot) -> Iterator[Metric]:
    jobs = GaugeMetricFamily("shim_queue_jobs", "Live jobs.", labels=["queue", "state"])
    for queue in state.queues:
        for where in ("ready", "scheduled", "blocked", "throttled", "running"):
            jobs.add_metric([queue.name, where], getattr(queue, where))
    yield jobs
    for attribute, (name, meaning) in _QUEUE_GAUGES.items():
        gauge = GaugeMetricFamily(name, meaning, labels=["queue"])
        for queue in state.queues:
            gauge.add_metric([queue.name], getattr(queue, attribute))
        yield gauge
    yield GaugeMetricFamily("shim_workers", "Live workers.", len(state.workers))
    slots = sum(worker.concurrency for worker in state.workers)
    yield GaugeMetricFamily("shim_worker_slots", "How many jobs the live workers can run at once.", slots)
    yield GaugeMetricFamily("shim_dead_letters", "Jobs that failed for good, and are kept.", state.dead)
    trimmed = sum(each.count for each in state.trimmed)
    yield CounterMetricFamily("shim_dead_letters_trimmed", "Dead letters that passed their bounds.", trimmed)


def _cron(app: App) -> Metric:
    due = GaugeMetricFamily(
        "shim_cron_due", "Cron tasks that wait for a worker to fire them.", labels=["queue"]
    )
    for queue, count in sorted(due_ticks(app).items()):
        due.add_metric([queue], count)
    return due


def _tasks(tasks: list[TaskFigures]) -> Iterator[Metric]:
    attempts = CounterMetricFamily("shim_attempts", "Attempts, by how they ended.", labels=["task", "state"])
    waits = HistogramMetricFamily("shim_wait_seconds", "From being due to starting.", labels=["task"])
    runs = HistogramMetricFamily("shim_run_seconds", "From starting to ending.", labels=["task"])
    for task in sorted(tasks, key=lambda each: each.name):
        total = task.totals
        for state in (*ENDED, "lost"):
            attempts.add_metric([task.name, state], getattr(total, state))
        waits.add_metric([task.name], _buckets(task.times.wait, total.attempts), total.wait_ms / 1000)
        runs.add_metric([task.name], _buckets(task.times.run, total.attempts), total.run_ms / 1000)
    yield from (attempts, waits, runs)


def _buckets(times: Distribution, attempts: int) -> list[tuple[str, float]]:
    """`_count` is every attempt. One with no time, as of a job that never started, is in the first bucket."""
    untimed = max(attempts - times.total, 0)
    within = [(str(bound), sum(times.counts[: distribution.bucket_of(bound) + 1])) for bound in _BUCKETS]
    return [(bound, untimed + count) for bound, count in (*within, ("+Inf", times.total))]
