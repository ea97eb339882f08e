"""Reads what a rollout judges its tasks by."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import islice

from shim.bridge.ops import presence
from shim.bridge.ops.backlogs import Backlogs
from shim.bridge.ops.rollout import figures
from shim.bridge.ops.rollout.figures import Figures
from shim.bridge.ops.rollout.judge import Seen
from shim.core.errors import ShimError
from shim.core.interface.queue import Store, queries
from shim.interop.protocols import CeleryApp

_LATE_AFTER = 1.0
_SAMPLE = 5000


def observe(app: CeleryApp, names: Collection[str]) -> dict[str, Seen]:
    run = app.native.store.run
    shim, celery = run(figures.on_shim()), run(figures.on_celery())
    shim_workers, celery_workers = run(presence.shim_workers()), run(presence.celery_workers())
    now = run(queries.now())
    late = _late_jobs(app.native.store, now)
    queues = {name: presence.usual_queue(app, name) for name in names}
    on_celery: dict[str | None, int] = {}
    if behind := {queue for name, queue in queues.items() if queue and late[name]}:
        with suppress(ShimError):  # shim's side is still judged while Celery's broker is away.
            measured = Backlogs(app).measure(behind, with_held=False)
            on_celery = {queue: backlog.waiting for queue, backlog in measured.items()}
    return {
        name: Seen(
            now,
            shim.get(name, Figures()),
            celery.get(name, Figures()),
            any(worker.serves(name, queue) for worker in shim_workers),
            any(worker.serves(name, queue) for worker in celery_workers),
            late[name],
            on_celery.get(queue),
        )
        for name, queue in queues.items()
    }


def _late_jobs(store: Store, now: float) -> Counter[str]:
    """How many jobs of each task are due and have not started. Many jobs are estimated from a sample."""
    sizes = store.run(queries.sizes(quick=True)).values()
    if not any(size.throttled or size.oldest_wait > _LATE_AFTER for size in sizes):
        return Counter()
    sample = list(islice(presence.jobs(store), _SAMPLE))
    due = [
        job
        for job, running, place in sample
        if not running and job.due <= now and (place or not job.waits_on)
    ]
    scale = (
        sum(size.ready + size.throttled for size in sizes) / len(due) if sample[_SAMPLE - 1 :] and due else 1
    )
    counts = Counter(job.name for job in due if job.due < now - _LATE_AFTER)
    return Counter({name: round(count * scale) for name, count in counts.items()})
