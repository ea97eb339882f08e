"""A worker from its start to its end, without a program around it."""

from __future__ import annotations

import importlib
import logging
import os
import resource
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, cast

from shim.core.errors import AccessDenied, BrokerError, ConfigError
from shim.core.interface.pools import WorkerSettings, logging_under
from shim.core.interface.queue import CURRENT, GATHER, Selection, fleet, patiently, queries
from shim.interop import bindings, scopes
from shim.interop.messages import KIND
from shim.interop.redis_url import queue_order, unused_key_prefix
from shim.interop.worker.autoscale import Limits, limits, scale
from shim.interop.worker.broadcast import COMMAND
from shim.interop.worker.job_counts import JobCounts
from shim.interop.worker.overrides import Overrides, SharedOverrides
from shim.interop.worker.queue_patterns import QueuePatterns
from shim.interop.worker.remote import CommandState

if TYPE_CHECKING:
    from kombu.asynchronous.timer import Timer

    from shim.core.interface.health import HealthPort
    from shim.core.interface.pools import Duty, Supervisor
    from shim.interop.runner import CeleryRunner
    from shim.interop.worker.consumer import ConsumerBase
    from shim.interop.worker.library import WorkerLibrary
    from shim.interop.worker.pools import BasePool
    from shim.interop.worker.protocols import InspectedRequest, QueueSelection, Scaler, WorkerApp
    from shim.interop.worker.steps import StepSequence

logger = logging.getLogger("celery.worker")


class WorkerLife:
    """`start` blocks until the worker has stopped. `stop` and `terminate` are safe from any thread.

    A subclass reads the options, makes the consumer and the bootsteps, and supplies its library's parts.
    """

    library: ClassVar[WorkerLibrary]
    builds_celerys_pool: ClassVar[bool] = False
    """Celery's solo pool sends `worker_process_init` as it is built, even though it never starts."""
    app: WorkerApp
    hostname: str
    pool_cls: type
    """The class that the application chose."""
    pool_kind: type[BasePool]
    """The class that runs in its place, which in standalone mode is the same."""
    pool: BasePool
    consumer: ConsumerBase
    sequence: StepSequence
    timer: Timer
    concurrency: int
    min_concurrency: int
    max_concurrency: int | None
    autoscale: Sequence[int] | None = None
    autoscaler: Scaler | None = None
    task_events: bool
    pool_restarts: bool
    time_limit: float | None
    soft_time_limit: float | None
    max_tasks_per_child: int | None
    max_memory_per_child: int | None
    options: Mapping[str, Any]
    burst: bool
    lease: float | None
    grace: float | None
    exitcode: int | None = None
    restart_wanted = False

    def prepare_life(self) -> None:
        """The constructor calls this before any of the application's code."""
        self.exit_stack = ExitStack()
        """It unwinds after `worker_shutdown`."""
        self._supervisor: Supervisor | None = None
        self._duties: list[Duty] = []
        self._stop_within: float | None = None
        self._stopping = self._is_cold = self._ready = False
        self._own_threads: set[int] = set()
        self._ended = threading.Event()
        self.exit_stack.callback(self._ended.set)
        self._started_at = time.monotonic()

    def set_autoscale(self, given: Limits | None) -> None:
        if given and not self.pool_kind.resizable:
            raise ConfigError("The solo pool cannot autoscale. Use prefork, threads or gevent.")
        most, least = limits(given) if given else (None, self.concurrency)
        # It takes a slot to find that a burst worker's queues are drained.
        self.max_concurrency, self.min_concurrency = most, max(least, self.burst)
        self.autoscale = [most, self.min_concurrency] if most else None
        self.concurrency = most or self.concurrency

    # Each mode supplies these.

    def create_runner(self) -> CeleryRunner[Any]:
        raise NotImplementedError

    def find_command(self, name: str) -> Callable[..., object]:
        """Raises `KeyError` for a name that no command has."""
        raise NotImplementedError

    def roster_info(self) -> dict[str, object]:
        return {"tasks": list(self.app.tasks), **scopes.roster_info(self.app.conf)}

    def before_start(self) -> None:
        """The worker has no pool yet."""

    def on_pool_created(self) -> None:
        """No slot has started yet."""

    def on_child_started(self, index: int) -> None:
        """This runs in a new child of the prefork pool, before any of the application's code."""

    def on_joined(self) -> None:
        """The worker has joined the fleet and started its steps. It takes jobs once this returns."""

    # These run the worker.

    def start(self) -> None:
        self._own_threads.add(threading.get_ident())
        with logging_under(logger.name), self.exit_stack:
            try:
                with self.obeying_exits():
                    self.before_start()
                    self._run()
            finally:
                self._wind_down()

    def _run(self) -> None:
        self.app.set_current()
        self.runner = self._prepare_runner()
        self.job_counts = JobCounts([*self.app.tasks, *self.app.native.tasks])
        self.overrides = SharedOverrides(self._apply)
        self.overrides.publish(Overrides(task_events=bool(self.task_events)))
        self.pool = self.consumer.pool = self.pool_kind(self, self._settings())
        supervisor = self._supervisor = self.pool.supervisor
        supervisor.upkeep.queues = self.served_entries()
        supervisor.upkeep.control.commands[COMMAND] = CommandState(self).answer
        # From now on, sending to a new queue does not also select it.
        self.queue_selection.select(self.served_queues())
        self.on_pool_created()
        for duty in (*self._duties, self._check_stop_flags):
            self.every(duty)
        if self.autoscale:
            self.every(lambda: scale(self))
        if self._stopping:
            supervisor.stop(self._stop_within)
        if self.pool.task_join_will_block:
            self.library.set_task_join_will_block(True)
            self.exit_stack.callback(self.library.set_task_join_will_block, False)
        # The process may go on, and its sends then deserve their full patience again.
        self.exit_stack.callback(supervisor.upkeep.set_leaving, False)
        with self.pool.running():
            supervisor.run(self._on_ready, self.sequence.start, self._connection_patience())

    def _prepare_runner(self) -> CeleryRunner[Any]:
        runner = self.create_runner()
        runner.hostname, runner.consumer = self.hostname, self.consumer
        runner.time_limit, runner.soft_time_limit = self.time_limit, self.soft_time_limit
        try:
            runner.prepare()
        except BrokerError as error:  # The pool waits for Redis, and its children then prepare themselves.
            if isinstance(error, AccessDenied):
                raise
        return runner

    def _settings(self) -> WorkerSettings:
        return WorkerSettings(
            concurrency=self.concurrency,
            name=self.hostname,
            burst=self.burst,
            lease=self.lease,
            grace=self.grace,
            health=self._open_health_port(),
            stuck_after=self.options.get("stuck_after"),
            control=self.app.conf.worker_enable_remote_control,
            info=self.roster_info(),
            queue_order=queue_order(self.app.conf),
        )

    def _open_health_port(self) -> HealthPort | None:
        port, host = self.options.get("health_port"), self.options.get("health_host")
        if port is None:
            if host is not None:
                raise ConfigError("--health-host needs --health-port.")
            return None
        from shim.core.interface.health import open_port

        health = open_port(port, host)
        self.exit_stack.callback(health.close)
        return health

    def _connection_patience(self) -> float:
        """How long to wait for Redis at start-up, which is as long as Celery's retries would take."""
        conf = self.app.conf
        on_startup = conf.broker_connection_retry_on_startup
        if not (conf.broker_connection_retry if on_startup is None else on_startup):
            return 0.0
        if not (retries := conf.broker_connection_max_retries):
            return float("inf")
        rising = min(retries, 16)
        return float(rising * (rising + 1) + (retries - rising) * 32)

    def _on_ready(self) -> None:
        if unused_key_prefix(self.app.conf) is not None:
            workers = patiently(lambda: self.app.native.store.run(fleet.roster()))
            scopes.require_apart(self.app.conf, (worker.info for worker in workers))
        self._ready = True
        self.consumer.start()
        self._share_bindings()
        self.every(self._share_bindings)
        self.on_joined()
        self.pool.note_receivers()

    def _share_bindings(self) -> float:
        """It is repeated, since Redis may have been full, or may have lost them."""
        with suppress(BrokerError):
            self.app.native.store.run(bindings.share(self.queue_selection.consume_from.values()))
        return 30.0

    def _wind_down(self) -> None:
        self._ready = False
        self.sequence.close()
        self.consumer.stop()
        self.sequence.stop(terminate=self._is_cold)
        self.consumer.shutdown()
        self.app.loader.shutdown_worker()
        self.library.signals.worker_shutdown.send(sender=self)

    def every(self, duty: Duty) -> None:
        """Call `duty` from the supervisor's loop. It returns the seconds until it wants to run again."""

        def guarded() -> float:
            try:
                with self.obeying_exits():
                    return duty()
            except BrokerError:
                raise
            except Exception:  # An application's error must not end the jobs that are running.
                logger.exception("%s failed", getattr(duty, "__qualname__", duty))
            return 1.0

        if self._supervisor:
            self._supervisor.upkeep.add_duty(guarded)
            self._supervisor.wake()
        else:
            self._duties.append(duty)

    @contextmanager
    def obeying_exits(self) -> Iterator[None]:
        """Surrounds the application's code in the main process, which may raise a request to stop."""
        self._own_threads.add(threading.get_ident())
        try:
            yield
        except (self.library.shutdown_request, self.library.terminate_request) as request:
            self.obey(request)
        if self._ready:
            self.pool.note_receivers()

    def obey(self, request: SystemExit) -> None:
        is_cold = isinstance(request, self.library.terminate_request)
        self.shut_down(0 if is_cold else None, request.code if isinstance(request.code, int) else 0)

    def _check_stop_flags(self) -> float:
        self.library.maybe_shutdown()
        return 1.0

    # These change a worker that is running.

    @property
    def queue_selection(self) -> QueueSelection:
        return cast("QueueSelection", self.app.amqp.queues)

    def select_native_queues(self, exclude: Sequence[str]) -> None:
        """A worker that was given no queues also serves those of the app's native tasks."""
        queues, excluded = self.queue_selection, Selection(exclude)
        for task in self.app.native.tasks.values():
            name = task.settings.queue
            if task.name != GATHER and name not in queues.consume_from and name not in excluded:
                queues.select_add(queues.get(name) or queues.new_missing(name))

    @cached_property
    def queue_patterns(self) -> QueuePatterns:
        return QueuePatterns(self.queue_selection)

    def served_queues(self) -> list[str]:
        """Those that it knows by name. Its patterns may match more."""
        return list(self.queue_selection.consume_from)

    def served_entries(self) -> list[str]:
        return self.queue_patterns.entries(self.served_queues())

    def serves(self, queue: str) -> bool:
        return queue in Selection(self.served_entries())

    def register(self) -> None:
        """Tell the fleet, and this worker's own slots, what it now serves."""
        if self._ready:
            self.pool.supervisor.register(self.served_entries(), self.roster_info())
            self._share_bindings()

    def override_task(self, name: str, **options: object) -> None:
        current = self.overrides.current
        changed = {**current.task_options, name: {**current.task_options.get(name, {}), **options}}
        self.overrides.publish(replace(current, task_options=changed))
        if "rate_limit" in options:
            self.register()

    def _apply(self, overrides: Overrides) -> None:
        self.runner.eventer = self.consumer.event_dispatcher if overrides.task_events else None
        for name, options in overrides.task_options.items():
            if name in self.app.tasks:
                vars(self.app.tasks[name]).update(options)

    def reload(
        self,
        modules: Iterable[str] | None = None,
        reload: bool = False,
        reloader: Callable[[ModuleType], object] | None = None,
    ) -> None:
        """Import task modules, again with `reload`, and replace the pool's slots."""
        for name in set(self.app.loader.task_modules if modules is None else modules):
            if name not in sys.modules:
                self.app.loader.import_from_cwd(name)
            elif reload:
                (reloader or importlib.reload)(sys.modules[name])
        self.register()
        if self._supervisor:
            self.pool.restart()

    # These stop it.

    @property
    def stopping(self) -> bool:
        return self._stopping

    @property
    def is_cold(self) -> bool:
        """Whether it is stopping without waiting for every job."""
        return self._is_cold

    def shut_down(self, within: float | None = None, exitcode: int | None = None) -> None:
        """Claim no more, and stop the jobs that still run after `within` seconds. It does not wait."""
        self._stopping = True
        if within is not None:
            self._is_cold, self._stop_within = True, within
        if exitcode is not None:
            self.exitcode = exitcode
        if self._supervisor:
            self._supervisor.stop(within)

    def stop(self, in_sighandler: bool = False, exitcode: int | None = None) -> None:
        """Shut down once the running jobs have ended."""
        self.shut_down(None, exitcode)
        self._wait_for_end(in_sighandler)

    def terminate(self, in_sighandler: bool = False) -> None:
        """Shut down now."""
        self.shut_down(0)
        self._wait_for_end(in_sighandler)

    def _wait_for_end(self, in_sighandler: bool) -> None:
        is_inside = in_sighandler or threading.get_ident() in self._own_threads or CURRENT.get() is not None
        if self._own_threads and not is_inside:
            self._ended.wait()

    # These report on it.

    def running_requests(self) -> list[InspectedRequest]:
        """A `Request` for each Celery call that the worker is running."""
        supervisor = self.pool.supervisor
        pids = {slot.consumer: slot.pid for slot in supervisor.slots}
        requests = []
        for consumer, started, delivery in self.app.native.store.run(queries.running(supervisor.upkeep.id)):
            if delivery.kind == KIND:
                call = self.runner.read(delivery)
                request = cast("InspectedRequest", call.request)
                request.time_start, request.worker_pid = started, pids.get(consumer)
                request.acknowledged = not call.task.acks_late
                requests.append(request)
        return requests

    def totals(self) -> Counter[str]:
        """How many jobs of each name the worker has begun."""
        return self.job_counts.totals() + Counter(request.type for request in self.running_requests())

    def info(self) -> dict[str, object]:
        return {
            "total": dict(self.totals()),
            "pid": os.getpid(),
            "clock": str(self.consumer.event_dispatcher.clock.value),
            "uptime": round(time.monotonic() - self._started_at),
        }

    def rusage(self) -> dict[str, float]:
        usage = resource.getrusage(resource.RUSAGE_SELF)
        return {name[3:]: getattr(usage, name) for name in dir(usage) if name.startswith("ru_")}

    def stats(self) -> dict[str, object]:
        parts = {
            "pool": self.pool.info,
            **({"autoscaler": self.autoscaler.info()} if self.autoscaler else {}),
        }
        return {
            **self.info(),
            **parts,
            **self.consumer.info(),
            **self.sequence.info(),
            "rusage": self.rusage(),
        }

    def __str__(self) -> str:
        return self.hostname

    def __repr__(self) -> str:
        return f"<Worker: {self.hostname}>"
