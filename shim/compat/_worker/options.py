"""A worker's options: each is what it was given, or else its setting."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from shim.compat import concurrency as pools
from shim.compat._mode import half_swapped
from shim.compat.exceptions import ImproperlyConfigured
from shim.compat.utils import sysinfo
from shim.compat.utils.log import mlevel
from shim.compat.utils.nodenames import worker_direct
from shim.core.errors import ConfigError
from shim.interop.support import check_flag, check_settings
from shim.interop.worker.life import WorkerLife
from shim.interop.worker.pools import BasePool

if TYPE_CHECKING:
    from shim.compat.app.base import Celery

Names = str | Iterable[str] | None

_SETTINGS = {
    "concurrency": "worker_concurrency",
    "task_events": "worker_send_task_events",
    "autoscaler_cls": "worker_autoscaler",
    "pool_restarts": "worker_pool_restarts",
    "prefetch_multiplier": "worker_prefetch_multiplier",
    "schedule_filename": "beat_schedule_filename",
    "scheduler": "beat_scheduler",
    "time_limit": "task_time_limit",
    "soft_time_limit": "task_soft_time_limit",
    "max_tasks_per_child": "worker_max_tasks_per_child",
    "max_memory_per_child": "worker_max_memory_per_child",
    "redirect_stdouts": "worker_redirect_stdouts",
    "redirect_stdouts_level": "worker_redirect_stdouts_level",
}


def split(names: Names) -> list[str]:
    given = names.split(",") if isinstance(names, str) else names or ()
    return [name.strip() for name in given if name.strip()]


class WorkerOptions(WorkerLife):
    app: Celery
    pool_cls: type[BasePool]
    autoscaler_cls: type | str
    loglevel: int
    logfile: str | None
    prefetch_multiplier: int
    schedule_filename: str
    scheduler: type | str
    redirect_stdouts: bool
    redirect_stdouts_level: str

    def choose_pool(
        self, pool: type | str | None = None, pool_cls: type | str | None = None, **_: object
    ) -> None:
        chosen = pool or pool_cls or self.app.conf.worker_pool
        # Real Celery's command passes a pool class of its own.
        if isinstance(chosen, type) and not issubclass(chosen, BasePool):
            half_swapped.check()
        self.pool_cls = self.pool_kind = pools.get_implementation(chosen)
        self.pool_kind.prepare()

    def setup_defaults(self, **given: Any) -> None:
        conf = self.app.conf
        check_settings(conf)
        check_flag("worker", "--pool-start-method", given.get("pool_start_method"))
        for option, setting in _SETTINGS.items():
            setattr(self, option, conf[setting] if given.get(option) is None else given[option])
        self.options = given
        self.concurrency = self._slots(self.concurrency)
        self.loglevel = mlevel(given.get("loglevel") or "WARNING")
        self.logfile, self.pidfile = given.get("logfile"), given.get("pidfile")
        self.burst, self.lease = bool(given.get("burst")), given.get("lease")
        self.grace = given.get("grace")

    def _slots(self, wanted: int | str | None) -> int:
        if sysinfo.is_auto_concurrency(wanted):
            return sysinfo.cpu_budget(self.pool_kind.forks).count
        if not str(wanted or 0).strip().isdecimal():
            raise ConfigError(f"The concurrency must be a whole number or 'auto', not {wanted!r}.")
        return int(wanted or 0) or self.pool_kind.default_size or os.cpu_count() or 1

    def setup_includes(self, includes: Names) -> None:
        for module in split(includes):
            self.app.loader.import_task_module(module)

    def setup_queues(self, include: Names, exclude: Names = None) -> None:
        queues = self.app.amqp.queues
        if not split(include):
            self.select_native_queues(split(exclude))
        try:
            queues.select(self.queue_patterns.names_in(split(include)))
        except KeyError as missing:
            raise ImproperlyConfigured(
                f"The queue {missing} is not in task_queues. Add it, or turn task_create_missing_queues on."
            ) from None
        queues.deselect(split(exclude))
        self.queue_patterns.apply(split(include), split(exclude))
        if self.app.conf.worker_direct:
            queues.select_add(worker_direct(self.hostname))
