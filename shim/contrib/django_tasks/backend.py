"""The class that `TASKS` names."""

from datetime import datetime
from functools import cached_property
from typing import Any

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.utils import timezone

from shim.contrib.django_tasks import record, registry
from shim.contrib.django_tasks.framework import (
    BaseTaskBackend,
    InvalidTask,
    TaskResultDoesNotExist,
    base,
    normalize_json,
    signals,
)
from shim.core.interface.queue import KEEP_RESULT, App, Call, Job, seconds

_OPTIONS = ("URL", "NAMESPACE", "APP", "KEEP_RESULT")


class ShimBackend(BaseTaskBackend):
    supports_async_task = True
    supports_defer = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        options, where = self.options, f"TASKS[{alias!r}]['OPTIONS']"
        if unknown := sorted(options.keys() - _OPTIONS):
            raise ImproperlyConfigured(f"{where} has no {unknown[0]!r}. It takes {', '.join(_OPTIONS)}.")
        if bool(options.get("URL")) == bool(options.get("APP")) or options.keys() >= {"APP", "NAMESPACE"}:
            raise ImproperlyConfigured(
                f"{where} needs either a Redis URL (and NAMESPACE), or the dotted path of an APP to share."
            )
        keep = options.get("KEEP_RESULT", KEEP_RESULT)
        try:
            self.keep_result = seconds(float(keep) if isinstance(keep, str) else keep, "", positive=True)
        except ValueError:
            raise ImproperlyConfigured(
                f"KEEP_RESULT in {where} must be a timedelta or seconds, above 0, not {keep!r}."
            ) from None

    @cached_property
    def app(self) -> App:
        """The native app that holds this backend's jobs."""
        if path := self.options.get("APP"):
            return registry.serving_django(registry.named_app(path))
        namespace = self.options.get("NAMESPACE", "default")
        return registry.serving_django(registry.own_app(self.options["URL"], namespace))

    def queue_for(self, queue_name: str) -> str:
        """Django's default queue is the app's, which its workers serve without being told."""
        return self.app.default_queue if queue_name == base.DEFAULT_TASK_QUEUE_NAME else queue_name

    def validate_task(self, task: "base.Task[Any, Any]") -> None:
        super().validate_task(task)
        registry.DECLARED.add(task.module_path)

    def enqueue(self, task: "base.Task[Any, Any]", args: Any, kwargs: Any) -> "base.TaskResult[Any, Any]":
        self.validate_task(task)
        name = task.module_path
        if self.app.tasks.get(name) is None:
            raise InvalidTask(
                f"A worker could not import the task {name}. Decorate it with @task in an importable module."
            )
        sent = record.Sent(
            backend=self.alias,
            queue_name=task.queue_name,
            priority=int(task.priority),
            run_after=task.run_after,
            enqueued_at=timezone.now(),
        )
        args, kwargs = normalize_json(args), normalize_json(kwargs)
        native = self.app.ref(
            name,
            queue=self.queue_for(task.queue_name),
            at=_aware(task.run_after),
            keep_result=self.keep_result,
        )
        native.priority = sent["priority"]  # Django's priorities are finer than the app's named lanes.
        token = registry.SENDING.set(sent)
        try:
            job = _send(native.call(*args, **kwargs))
        finally:
            registry.SENDING.reset(token)
        result = record.Record(job.id, name, args, kwargs, sent).as_result(task)
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> "base.TaskResult[..., Any]":
        store, job_id = self.app.store, str(result_id)
        found = store.run(record.current(job_id)) or record.aborted(store, job_id)
        # The row goes only once its job is in Redis, which may have been since the first look.
        found = found or _in_outbox(job_id) or store.run(record.current(job_id))
        task = found and registry.find_task(found.name)
        if not found or not task:
            raise TaskResultDoesNotExist(result_id)
        return found.as_result(task)


def _send(call: Call[Any]) -> Job[Any]:
    if apps.is_installed("shim.contrib.django_outbox") and connection.in_atomic_block:
        from shim.contrib.django_outbox import add

        return add(call)
    return call.enqueue_sync()


def _in_outbox(job_id: str) -> record.Record | None:
    if not apps.is_installed("shim.contrib.django_outbox"):
        return None
    from shim.contrib.django_outbox.calls import find_job

    put = find_job(job_id)
    return record.as_sent(job_id, put.head.name, put.payload) if put and put.head.kind == "native" else None


def _aware(moment: datetime | None) -> datetime | None:
    """Under `USE_TZ = False`, a time is in the project's zone."""
    return timezone.make_aware(moment) if moment and timezone.is_naive(moment) else moment
