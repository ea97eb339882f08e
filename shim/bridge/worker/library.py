"""Celery's classes and functions, as the shared worker uses them."""

from collections.abc import Callable

from celery import _state, bootsteps, platforms, signals
from celery.app.utils import filter_hidden_settings
from celery.concurrency import gevent, prefork, solo, thread
from celery.exceptions import WorkerShutdown, WorkerTerminate
from celery.utils.debug import cry
from celery.utils.serialization import jsonify
from celery.worker import control, state

from shim.bridge.patches import pool
from shim.interop.worker.control_commands import CONTROL_COMMANDS
from shim.interop.worker.inspect_commands import INSPECT_COMMANDS
from shim.interop.worker.library import WorkerLibrary
from shim.interop.worker.pools import AsyncioPool, BasePool, GeventPool, SoloPool, ThreadPool
from shim.interop.worker.prefork import PreforkPool

LIBRARY = WorkerLibrary(
    signals=signals,
    platforms=platforms,
    shutdown_request=WorkerShutdown,
    terminate_request=WorkerTerminate,
    consumer_step=bootsteps.ConsumerStep,
    maybe_shutdown=state.maybe_shutdown,
    set_task_join_will_block=_state._set_task_join_will_block,
    format_stacks=cry,
    jsonify=jsonify,
    hide_secrets=filter_hidden_settings,
)

POOLS: dict[type, type[BasePool]] = {
    prefork.TaskPool: PreforkPool,
    thread.TaskPool: ThreadPool,
    solo.TaskPool: SoloPool,
    gevent.TaskPool: GeventPool,
    pool.TaskPool: AsyncioPool,
}
"""For each of Celery's pools, the one that runs in its place."""

_BUILT_IN: tuple[Callable[..., object], ...] = (*INSPECT_COMMANDS, *CONTROL_COMMANDS)
COMMANDS = {getattr(control, command.__name__): command for command in _BUILT_IN}
"""For each of Celery's built-in remote commands, the one that answers in its place."""
