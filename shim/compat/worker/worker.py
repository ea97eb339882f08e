"""A worker without a program around it: no signal handlers, logging set-up or banner."""

from __future__ import annotations

import atexit
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from shim.compat import _state, bootsteps, platforms, signals
from shim.compat._mode import half_swapped
from shim.compat._worker.library import LIBRARY
from shim.compat._worker.options import Names, WorkerOptions
from shim.compat.utils.nodenames import default_nodename
from shim.compat.worker import state
from shim.compat.worker.autoscale import WorkerComponent
from shim.compat.worker.components import Beat
from shim.compat.worker.consumer import Consumer
from shim.compat.worker.control import Panel
from shim.core.interface.queue import patiently
from shim.interop import durability
from shim.interop.backlog import intake
from shim.interop.messages import KIND
from shim.interop.worker.timer import timer_duty

if TYPE_CHECKING:
    from kombu.asynchronous.timer import Timer

    from shim.compat.app.base import Celery
    from shim.interop.runner import CeleryRunner
    from shim.interop.worker.pools import BasePool

__all__ = ("WorkController",)


class WorkController(WorkerOptions):
    """`start` blocks until the worker has stopped. `stop` and `terminate` are safe from any thread."""

    library = LIBRARY
    state = state
    hub = None
    use_eventloop = False
    beat: object = None
    # An app binds a subclass to itself, and the pool is made as the worker starts.
    app: Celery = None  # type: ignore[assignment]
    pool: BasePool = None  # type: ignore[assignment]

    class Blueprint(bootsteps.Blueprint):
        default_steps = (Beat, WorkerComponent)

    def __init__(self, app: Celery | None = None, hostname: str | None = None, **kwargs: Any) -> None:
        self.prepare_life()
        self.app = _state.app_or_default(app or self.app)
        self.hostname = default_nodename(hostname)
        self.steps: list[bootsteps.StartStopStep] = []
        self.choose_pool(**kwargs)
        kwargs.update(pool=self.pool_cls, pool_cls=self.pool_cls)  # Receivers of `celeryd_init` read these.
        self.app.loader.init_worker()
        self.on_before_init(**kwargs)
        self.setup_defaults(**kwargs)
        self.on_after_init(**kwargs)
        self.setup_instance(**kwargs)

    def on_before_init(self, **kwargs: Any) -> None:
        """The tasks are imported, and no setting has been read."""

    def on_after_init(self, **kwargs: Any) -> None:
        """The settings have been read."""

    def on_init_blueprint(self) -> None:
        """The bootsteps are about to be made."""

    def on_start(self) -> None:
        """The pool is about to start."""

    def on_consumer_ready(self, consumer: Consumer) -> None:
        """The worker has joined the fleet, and takes jobs once this returns."""

    def setup_instance(
        self, queues: Names = None, exclude_queues: Names = None, include: Names = None, **kwargs: Any
    ) -> None:
        self.setup_includes(include)
        half_swapped.check()
        self.app.finalize()
        self.setup_queues(queues, exclude_queues)
        signals.worker_init.send(sender=self)
        self.on_init_blueprint()
        self.blueprint = self.Blueprint(self.app.steps["worker"], "Worker").apply(self, **kwargs)
        self.sequence = self.blueprint.sequence
        self.consumer: Consumer = Consumer(self, **kwargs)

    @cached_property
    def timer(self) -> Timer:  # type: ignore[override]
        from kombu.asynchronous.timer import Timer

        timer = Timer()
        self.every(timer_duty(timer))
        return timer

    def create_runner(self) -> CeleryRunner[Any]:
        return cast("CeleryRunner[Any]", self.app.native.runners[KIND])

    def find_command(self, name: str) -> Callable[..., object]:
        return Panel.data[name]

    def start(self) -> None:
        if self.pidfile:
            pidlock = platforms.create_pidlock(self.pidfile)
            self.exit_stack.callback(pidlock.release)
            self.exit_stack.callback(atexit.unregister, pidlock.release)
        super().start()

    def before_start(self) -> None:
        self.on_start()

    def on_pool_created(self) -> None:
        intake.serve(self)
        self.exit_stack.enter_context(state.reporting_on(self))

    def on_joined(self) -> None:
        # Senders no longer use the old broker, so a worker that refused to start would only add an outage.
        if refusal := patiently(durability.refusal, self.app):
            durability.log.warning("%s", refusal)
        self.on_consumer_ready(self.consumer)
