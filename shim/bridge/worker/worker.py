"""`shim worker` in bridged mode: Celery reads the options and sets up logging, and the shared life runs."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from celery.app.log import TaskFormatter
from celery.apps.worker import Worker as CeleryWorker
from celery.concurrency import get_implementation
from celery.local import Proxy
from celery.utils.log import ColorFormatter
from celery.utils.nodenames import default_nodename, node_format
from celery.utils.text import str_to_list
from celery.utils.threads import USE_FAST_LOCALS
from celery.worker import state
from celery.worker.components import Beat
from celery.worker.control import Panel

from shim.bridge import versions
from shim.bridge.ops import broker, routes
from shim.bridge.ops.rollout.unattended import Unattended
from shim.bridge.patches.pool import add_alias
from shim.bridge.patches.swapped import is_swapped
from shim.bridge.worker.autoscale import autoscaler_class
from shim.bridge.worker.connections import SharedClients
from shim.bridge.worker.consumer import BridgedConsumer, applications_steps, consumer_class
from shim.bridge.worker.library import COMMANDS, LIBRARY, POOLS
from shim.bridge.worker.runner import BridgedRunner, StandaloneOnly
from shim.bridge.worker.strays import Strays
from shim.bridge.worker.turns import ShimTurns
from shim.core.errors import ConfigError
from shim.core.interface.queue import GATHER, Selection, patiently, queries, run_patiently, transitions
from shim.interop import bindings, durability, messages
from shim.interop.worker.beside import run_beside
from shim.interop.worker.live_view import LiveView
from shim.interop.worker.program import WorkerProgram
from shim.interop.worker.steps import StepSequence
from shim.interop.worker.timer import timer_duty
from shim.launch import start_again

if TYPE_CHECKING:
    from celery import Celery

log = logging.getLogger("shim.bridge")


class Worker(WorkerProgram, CeleryWorker):  # type: ignore[misc]
    """Celery builds its own pool and bootsteps, since the application's may require them. None starts."""

    runs_on_core = True
    library = LIBRARY
    log_layouts = (ColorFormatter, TaskFormatter)
    builds_celerys_pool = True
    title = f"{WorkerProgram.title}, bridged"
    app: Celery
    consumer: BridgedConsumer
    exitcode = 0

    def __init__(
        self, hostname: str | None = None, burst: bool = False, lease: float | None = None, **options: Any
    ) -> None:
        self.prepare_life()
        self.burst, self.lease, self.grace = burst, lease, options.pop("grace", None)
        self._celerys_state: dict[str, object] = {}
        self._offered: list[str] | None = None
        self._choose_pool(options.get("pool") or options.get("pool_cls"))
        if not (options.get("concurrency") or self.app.conf.worker_concurrency):
            options["concurrency"] = self.pool_kind.default_size
        # The name must differ from that of a Celery worker on the same machine.
        hostname = default_nodename(hostname)
        hostname = hostname.replace("celery@", "shim@", 1) if hostname.startswith("celery@") else hostname
        super().__init__(hostname=hostname, **{**options, "use_eventloop": True})
        self.set_autoscale(self.autoscale)
        self.sequence = StepSequence(
            self, self.blueprint, applications_steps(self.steps, CeleryWorker.Blueprint, Beat)
        )
        self.every(timer_duty(self.timer))

    def _choose_pool(self, given: type | str | None) -> None:
        add_alias()
        chosen = get_implementation(given or self.app.conf.worker_pool)
        if chosen not in POOLS:
            raise ConfigError(
                f"shim has no {chosen.__module__}:{chosen.__name__} pool. "
                "Give -P one of prefork, threads, solo, gevent or asyncio."
            )
        self.pool_kind = POOLS[chosen]
        if self.pool_kind.name == "asyncio" and USE_FAST_LOCALS:
            raise ConfigError("With USE_FAST_LOCALS set, async tasks would share one request. Unset it.")
        self.pool_kind.prepare()

    def setup_queues(
        self, include: Sequence[str] | str | None, exclude: Sequence[str] | str | None = None
    ) -> None:
        self._included, self._excluded = str_to_list(include), str_to_list(exclude)
        included, excluded = self._included or (), self._excluded or ()
        super().setup_queues(self.queue_patterns.names_in(included), exclude)
        self.queue_patterns.apply(included, excluded)

    def on_init_blueprint(self) -> None:
        super().on_init_blueprint()
        self.autoscaler_cls: type = autoscaler_class(self.autoscaler_cls)
        self.consumer_cls: type = consumer_class(self.consumer_cls)

    def start(self) -> None:
        super().start()
        if self.restart_wanted:
            start_again()

    def before_start(self) -> None:
        versions.let_beat_be_spawned()
        if not self._included:
            self.select_native_queues(self._excluded or ())
        self.queue_selection.select(self.served_queues())
        self.exit_stack.callback(lambda: self.pidlock and self.pidlock.release())
        self.on_start()

    def emit_banner(self) -> None:
        self.print_banner()

    def setup_logging(self, colorize: bool | None = None) -> object:
        handled = CeleryWorker.setup_logging(self, colorize)
        self.format_logs()
        return handled

    def log_path(self, pattern: str) -> str:
        return str(node_format(pattern, self.hostname))

    def purge_messages(self) -> None:
        """It empties only shim's side. Celery's workers have the same flag for theirs."""
        queues = Selection(self.served_entries()).among(run_patiently(self.app.native.store, queries.sizes))
        count = run_patiently(self.app.native.store, lambda: transitions.purge(queues))
        print(f"purge: Erased {count} jobs from the queues.", flush=True)

    def served_queues(self) -> list[str]:
        return [queue for queue in super().served_queues() if not bindings.is_broadcast(queue)]

    def roster_info(self) -> dict[str, object]:
        return {**super().roster_info(), "mode": "bridged", "takes_turns": self._has_one_slot()}

    def _has_one_slot(self) -> bool:
        return self.concurrency == 1 or not self.pool_kind.resizable

    def create_runner(self) -> BridgedRunner:
        runner = BridgedRunner(self.app)
        if self._has_one_slot():
            runner.turns = ShimTurns(self.app.native.store)
        if self.pool_kind.resizable and not self.pool_kind.forks:
            runner.shared_clients = SharedClients(self.app.native.store, self.pool_kind.is_green)
        runner.awaits_bodies = self.pool_kind.name == "asyncio"
        self.app.native.runners.update({messages.KIND: runner, "chord": StandaloneOnly()})
        self.app.native.other_rules = runner.rules
        return runner

    def find_command(self, name: str) -> Callable[..., object]:
        command: Callable[..., object] = Panel.data[name]
        return COMMANDS.get(command, command)

    def on_pool_created(self) -> None:
        super().on_pool_created()
        if self.autoscaler:
            vars(self.autoscaler).update(pool=self.pool, min_concurrency=self.min_concurrency)
        if self.pool.forks:
            self._show_childrens_jobs()

    def _show_childrens_jobs(self) -> None:
        """Celery's `Request` fills `worker.state` in the process that has the job, which here is a child."""
        running = LiveView(self.running_requests)
        views = {
            "active_requests": running,
            "reserved_requests": running,
            "requests": Proxy(lambda: {request.id: request for request in running}),
            "total_count": Proxy(self.totals),
        }
        self._celerys_state = {name: getattr(state, name) for name in views}
        vars(state).update(views)
        self.exit_stack.callback(vars(state).update, self._celerys_state)

    def on_child_started(self, index: int) -> None:
        vars(state).update(self._celerys_state)
        self.consumer.event_dispatcher.after_fork()
        super().on_child_started(index)

    def on_joined(self) -> None:
        broker.declare_bound_queues(self.app, self.served_queues())
        patiently(self._offer)
        _ = self.app.shim_bridge.priorities.direction  # It is stored now, while broker_url is still Celery's.
        if not self.burst:
            self._take_strays()
        self.on_consumer_ready(self.consumer)

    def _take_strays(self) -> None:
        strays = Strays(self.app, self.pool.supervisor.upkeep.id)
        patiently(strays.sync)
        rollouts = Unattended(self.app)
        self.exit_stack.callback(rollouts.stop)

        def step(served: Sequence[str]) -> float:
            rollouts.start()  # A pool that forks has no threads, so this one starts beside the search.
            return strays.step(served)

        run_beside(self, "search of Celery's queues", step)

    def register(self) -> None:
        super().register()
        if self._offered is not None and self._offered != self.served_entries():
            broker.declare_bound_queues(self.app, self.served_queues())
            self._offer()

    def _offer(self) -> None:
        """Tell the routes which tasks and queues shim now has a worker for."""
        tasks, queues = self.app.tasks, self.served_entries()
        kinds: dict[str, routes.Kind] = {}
        swapped = {
            module: is_swapped(module) for module in {type(task).__module__ for task in tasks.values()}
        }
        for name, task in tasks.items():
            kinds[name] = "swapped" if swapped[type(task).__module__] else "unswapped"
        kinds |= {name: "native" for name in self.app.native.tasks if name != GATHER}
        self.app.native.store.run(routes.offer(kinds | self._held_back(kinds), queues))
        self._offered = queues

    def _held_back(self, kinds: dict[str, routes.Kind]) -> dict[str, routes.Kind]:
        """The swapped tasks that may not move. The worker still starts, for those that moved before."""
        before = self.app.native.store.run(routes.read())
        after = before.with_offer(kinds)
        moving = [name for name in after.raised_since(before) if after.share(name).reason == "swapped"]
        if not (moving and (refusal := durability.refusal(self.app))):
            return {}
        log.error(
            "Swapped tasks stay on Celery, such as %s. %s Then restart this worker.", moving[0], refusal
        )
        return dict.fromkeys(moving, "unswapped")
