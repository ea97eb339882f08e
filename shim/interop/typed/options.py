"""The options of a typed call, as options of `apply_async`. One with no such form is refused."""

from collections.abc import Mapping
from typing import Any

from shim.core.errors import ConfigError
from shim.core.interface.queue import SENT_OPTIONS, CallOptions, Lanes, Options, Task, as_text
from shim.interop import once
from shim.interop.as_native import OVERRIDES
from shim.interop.messages import KEY_HEADER
from shim.interop.typed.protocols import SendableTask, is_on_celery

_INSTEAD = {
    "retries": "Set max_retries and autoretry_for on the task.",
    "backoff": "Set retry_backoff on the task.",
    "deadline": "Set soft_time_limit on the task.",
    "unique": "Give a Celery task unique in its shim_options, or use a native task's enqueue.",
    "keep_result": "Give True or False, since result_expires says how long the result backend keeps it.",
    "timeout": "A call cannot lift its task's time_limit, but it can give a longer one.",
}


def for_celery_task(
    task: SendableTask, earlier: Mapping[str, Any], changes: Mapping[str, Any]
) -> dict[str, Any]:
    settings = Options("").changed(changes, CallOptions)
    Lanes().priority(settings.priority)
    if changes.get("keep_result") is True and task.ignore_result and is_on_celery(task.app):
        raise ConfigError(
            f"keep_result=True cannot be given to {task.name}, because Celery's older workers obey only the "
            "task's ignore_result. Remove that from the task."
        )
    options = dict(earlier)
    for name, value in changes.items():
        if name == "timeout" and (settings.timeout or not task.time_limit):
            options["time_limit"] = settings.read("timeout")
        elif name == "unique" and not value and getattr(task, "shim_options", None):
            _add(options, {"headers": {once.HEADER: {name: False}}})
        else:
            _add(options, _translate(task.name, name, value, settings))
    return {name: value for name, value in options.items() if value is not None}


def for_native_task(task: Task[..., Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` are all that the task's `options` were given. Its worker reads some from a header."""
    options: dict[str, Any] = {}
    for name, value in {**changes, "unique": task.settings.unique}.items():
        if name in SENT_OPTIONS and name != "keep_result":
            options.setdefault("headers", {}).setdefault(OVERRIDES, {})[name] = task.settings.read(name)
        else:
            _add(options, _translate(task.name, name, value, task.settings))
    return {name: value for name, value in options.items() if value is not None}


def _add(options: dict[str, Any], more: dict[str, Any]) -> None:
    if "headers" in more:
        earlier = options.get("headers", {})
        if once.HEADER in more["headers"]:
            more["headers"][once.HEADER] = {**earlier.get(once.HEADER, {}), **more["headers"][once.HEADER]}
        more["headers"] = {**earlier, **more["headers"]}
    options |= more


def _translate(task: str, name: str, given: Any, settings: Options) -> dict[str, Any]:
    match name:
        case "queue" | "priority" | "expires":
            return {name: getattr(settings, name)}
        case "delay" | "at" if settings.at is None:
            return {"countdown": settings.delay, "eta": None}
        case "delay":
            return {}
        case "at":
            return {"countdown": None, "eta": given}
        case "key":
            return {"headers": {KEY_HEADER: None if given is None else as_text(given)}}
        case "idempotency_key" | "idempotency_window" | "debounce" | "max_wait":
            return {"headers": {once.HEADER: {name: getattr(settings, name) or None}}}
        case "job_id":
            return {"task_id": settings.job_id}
        case "keep_result" if isinstance(given, bool):
            return {"ignore_result": not given}
        case "unique" if not given:
            return {}
    instead = _INSTEAD.get(name, "Only a native task's enqueue has it.")
    raise ConfigError(f"The option {name} does not apply when {task} is sent as a Celery call. {instead}")
