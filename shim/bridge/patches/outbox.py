"""Holds Celery's sends for the outbox, and keeps Celery from reaching its Redis backend meanwhile."""

import functools
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import celery

from shim.interop import held, on_commit

FROM_NOW = "shim_from_now"
"""This option of a held send names the headers that were given as seconds, which Celery turns into times."""


def install() -> None:
    send_task = celery.Celery.send_task

    @functools.wraps(send_task)
    def send_or_hold(app: celery.Celery, *args: Any, **options: Any) -> object:
        if held.current.get():
            given = {"eta": options.get("countdown"), "expires": options.get("expires")}
            options[FROM_NOW] = [
                name for name, value in given.items() if isinstance(value, int | float) and value
            ]
        return send_task(app, *args, **options)

    celery.Celery.send_task = send_or_hold
    held.preparations.append(_quieten_redis_backend)
    on_commit.when_diverted(_divert_django_task)


@functools.cache
def _quieten_redis_backend() -> None:
    """Celery subscribes to each result as it sends. It does so again when a caller waits for one."""
    from celery.backends.redis import RedisBackend

    for name in ("on_task_call", "add_pending_result", "remove_pending_result"):
        _unless_held(RedisBackend, name, lambda holder, first, *_, **__: first)
    _unless_held(
        RedisBackend, "set_chord_size", lambda holder, *args: holder.notes.append((held.CHORD_SIZE, *args))
    )


def _unless_held(owner: type, name: str, instead: Callable[..., object]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(self: object, *args: Any, **kwargs: Any) -> object:
        holder = held.current.get()
        return instead(holder, *args, **kwargs) if holder else original(self, *args, **kwargs)

    setattr(owner, name, method)


def _divert_django_task() -> None:
    if not find_spec("celery.contrib.django"):  # It came with Celery 5.4.
        return
    from celery.contrib.django.task import DjangoTask

    for name in ("delay", "apply_async"):
        _divert(DjangoTask, name)


def _divert(owner: type, name: str) -> None:
    original = getattr(owner, f"{name}_on_commit")

    @functools.wraps(original)
    def method(task: Any, /, *args: Any, **kwargs: Any) -> None:
        bridge = getattr(task.app, "shim_bridge", None)
        if on_commit.handler and bridge and bridge.applies:
            on_commit.handler(task.app, functools.partial(getattr(task, name), *args, **kwargs))
        else:
            original(task, *args, **kwargs)

    setattr(owner, f"{name}_on_commit", method)
