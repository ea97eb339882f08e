"""Where the bridge joins real Celery: sending, consuming, remote control and beat.

The patches are in Celery's classes, so that an application's subclasses and lazily read settings stay as they
are. Each does nothing for an app that has not joined.
"""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import celery
from celery import beat, signals
from celery.app import amqp, control

from shim.bridge.ops import routes
from shim.bridge.patches import beat as beat_patches
from shim.bridge.patches import current_task, outbox
from shim.bridge.patches.control import broadcast, purge
from shim.bridge.patches.native_app import BridgedNativeApp
from shim.bridge.patches.producer import create_task_sender
from shim.bridge.patches.replace import on_replace
from shim.bridge.patches.retries import retry
from shim.bridge.patches.send_task import following_joins
from shim.core.errors import ConfigError
from shim.core.interface.queue import App
from shim.interop import redis_url, task_options
from shim.interop.backlog.mover import Mover
from shim.interop.priority import Priorities
from shim.interop.protocols import CeleryApp
from shim.interop.typed.methods import add_typed_calls
from shim.interop.typed.protocols import TaskLibrary
from shim.launch import is_switched_on

if TYPE_CHECKING:
    from celery.worker import WorkController


class Bridge:
    """An app's state in bridged mode, as `app.shim_bridge`. Nothing is read or connected until needed."""

    def __init__(self, app: CeleryApp) -> None:
        self.app = app
        self.mover = Mover(app)
        self.priorities = Priorities(app)
        self.was_asked_for = False

    @cached_property
    def applies(self) -> bool:
        """A second app on some other broker has no side on shim, and must keep working under `shim exec`."""
        if not self.was_asked_for:
            try:
                redis_url.core_url(self.app.conf)
            except ConfigError:
                return False
        return True

    @cached_property
    def native(self) -> App:
        app: Any = self.app
        return BridgedNativeApp(
            app, lambda function, options: app.task(**options)(function), TaskLibrary(signals, _as_current)
        )

    @cached_property
    def routes(self) -> routes.Cache:
        return routes.Cache(self.native.store)


def _as_current(task: celery.Task, request: object) -> AbstractContextManager[None]:
    from shim.bridge.worker.coroutines import as_current  # A process that only sends never needs it.

    return as_current(task, request)


def join(app: celery.Celery, by_default: bool = False) -> None:
    if not isinstance(app, celery.Celery):
        raise TypeError(f"Only a Celery app can be bridged, not {app!r}.")
    if not hasattr(app, "shim_bridge"):
        _install()
        app.shim_bridge = Bridge(app)
        if "amqp" in vars(app):  # It may have sent already, and kept its sender.
            vars(app.amqp).pop("send_task_message", None)
        if is_switched_on("SHIM_WORKER"):
            use_shims_worker(app)
    app.shim_bridge.was_asked_for |= not by_default


def use_shims_worker(app: celery.Celery) -> None:
    from shim.bridge.worker.worker import Worker

    app.Worker = app.subclass_with_self(Worker)


@functools.cache
def _install() -> None:
    celery.Celery.native = property(lambda app: app.shim_bridge.native)
    celery.Celery.send_task = following_joins(celery.Celery.send_task)
    add_typed_calls(celery.Task)
    _wrap(celery.Task, "on_replace", on_replace)
    _wrap(amqp.AMQP, "_create_task_sender", create_task_sender)
    _wrap(control.Control, "broadcast", broadcast)
    _wrap(control.Control, "purge", purge)
    _wrap(control.Control, "discard_all", purge)
    beat.Scheduler.__init__ = beat_patches.guarding_overrides(beat.Scheduler.__init__)
    for name in ("merge_inplace", "populate_heap", "apply_async"):
        _wrap(beat.Scheduler, name, getattr(beat_patches, name))
    _wrap(beat.Service, "start", beat_patches.start)
    _wrap(celery.Task, "retry", retry)
    outbox.install()
    _wrap(celery.Task, "apply", current_task.apply)
    signals.worker_init.connect(_add_forwarder)
    signals.worker_init.connect(_register_aliases)


def _wrap(owner: type, name: str, wrapper: Callable[..., object]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(self: Any, *args: Any, **kwargs: Any) -> object:
        bridge = getattr(self.app, "shim_bridge", None)
        call = functools.partial(original, self)
        if bridge and bridge.applies:
            return wrapper(bridge, self, call, *args, **kwargs)
        return call(*args, **kwargs)

    setattr(owner, name, method)


def _register_aliases(sender: "WorkController", **_: object) -> None:
    if hasattr(sender.app, "shim_bridge"):
        task_options.register_aliases(sender.app)


def _add_forwarder(sender: "WorkController", **_: object) -> None:
    from shim.bridge.patches.consumer import Forwarding

    if hasattr(sender.app, "shim_bridge") and not getattr(sender, "runs_on_core", False):
        sender.app.steps["consumer"].add(Forwarding)
        current_task.follow_celerys_worker()
