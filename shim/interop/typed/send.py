"""Sends typed calls as Celery's: a step is a signature, `then` a chain, and a gather before it a chord."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from uuid import uuid4

from shim.core.errors import ConfigError
from shim.core.interface.queue import (
    Call,
    Idempotency,
    Job,
    Joins,
    Step,
    may_join,
    only_idempotency,
    transitions,
)
from shim.interop import gateway, once, task_options
from shim.interop.typed.job import CeleryJob
from shim.interop.typed.native_task import CeleryCalls
from shim.interop.typed.protocols import SendableTask, SendingApp
from shim.interop.typed.sent import Sent, Shape
from shim.interop.typed.steps import CeleryStep, is_native, unroll


class Prepared(NamedTuple):
    """A step of either kind as a call of a Celery task."""

    task: SendableTask
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    options: dict[str, Any]
    convert: Callable[[Any], Any] | None = None


def prepare(app: SendingApp, step: Step | CeleryStep) -> Prepared:
    if isinstance(step, CeleryStep):
        if step.task.app is app:
            return Prepared(step.task, step.args, step.kwargs, dict(step.options))
    elif isinstance(task := step.task, CeleryCalls) and task.app is app.native:
        if "rollback" in task.hooks:
            raise ConfigError(
                f"{task.name} has an on_rollback hook, which only a workflow of native tasks runs. "
                "Rewrite the workflow's Celery tasks too."
            )
        args, kwargs, options = task.as_celery_call(step.args, step.kwargs, {}, [int(step.after is not None)])
        return Prepared(task.twin, args, kwargs, options, task.signature.result)
    elif step.task.app is app.native:
        raise ConfigError(f"{step.task.name} is known only by name. Import it to mix it with Celery tasks.")
    raise ConfigError(f"{step.task.name} belongs to another app, so this one cannot send it.")


def send_all(app: SendingApp, calls: Sequence[Call[Any]], lineage: Mapping[str, Any]) -> list[Job[Any]]:
    """What goes to shim is sent whole or not at all, unless a call must hear which job it has joined."""
    plans = [None if is_native(call) else _Plan(app, call, lineage) for call in calls]
    is_one = len(plans) == 1 and plans[0] and len(plans[0].steps) == 1
    is_apart = is_one or any(
        plan.may_join() if plan else may_join(call) for call, plan in zip(calls, plans, strict=True)
    )
    with nullcontext() if is_apart else gateway.batch(app):
        return [
            plan.send() if plan else _send_native(app, call) for call, plan in zip(calls, plans, strict=True)
        ]


def _send_native(app: SendingApp, call: Call[Any]) -> Job[Any]:
    joins = Joins()
    with app.native.producer.prepared(call) as (plan, effects):
        gateway.emit(app, *effects, joins=joins)
    return app.native.producer.job(call, plan, joins)


class _Plan:
    def __init__(self, app: SendingApp, call: Call[Any], lineage: Mapping[str, Any]) -> None:
        self._app, self._lineage = app, lineage
        self.steps: list[Sent] = []
        """Each comes after all that it waits for."""
        self._sends: list[Callable[[], object]] = []
        self._is_single = isinstance(call, Step | CeleryStep) and call.after is None
        self._has_own_options = False
        self._keys: list[Idempotency | None] = []
        self._shape = self._branches(call)
        self._idempotency = only_idempotency(self._keys)

    def may_join(self) -> bool:
        if self._has_own_options or not self._is_single:
            return self._has_own_options
        profile = task_options.profile(self._app, self.steps[0].name)
        return bool(profile.debounce or profile.is_unique)

    def send(self) -> Job[Any]:
        app, idempotency, joins = self._app, self._idempotency, Joins()
        # A repeat must not forget the first result, nor send anything to Celery's broker.
        if idempotency and not gateway.is_collecting():  # noqa: SIM102
            if earlier := gateway.run(app, transitions.first_ids(idempotency)):
                return self._job()._as(earlier)
        for step in self.steps:
            step.forget_earlier_result()
        if self._is_single:
            self._sends[0]()
            return self._job()
        job = self._job()
        with gateway.batch(app, joins=joins) as effects:
            for send in self._sends:
                send()
            if idempotency:
                effects[:] = idempotency.protect([job.id, *(step.id for step in self.steps)], effects)
        return job._as(joins[job.id]) if job.id in joins else job

    def _job(self) -> CeleryJob:
        return CeleryJob(self._app, self._shape, self.steps)

    def _branches(self, call: Call[Any]) -> Shape:
        """A gather that nothing follows needs no chord, as its `Job` collects the results."""
        gathered, steps = unroll(call)
        if gathered and not steps:
            return [self._branches(member) for member in gathered.members]
        if gathered or len(steps) > 1:
            self._sends.append(self._signature(call).apply_async)
            return self.steps[-1]
        prepared = prepare(self._app, steps[0])
        is_provisional = self._is_single and "task_id" not in prepared.options
        (task, args, kwargs, options, _), sent = self._add(prepared)

        def send() -> None:
            token = once.provisional_id.set(sent.id if is_provisional else None)
            try:
                sent.follow(task.apply_async(args, kwargs, **options))
            finally:
                once.provisional_id.reset(token)

        self._sends.append(send)
        return sent

    def _add(self, call: Prepared) -> tuple[Prepared, Sent]:
        options = call.options
        if once.HEADER in options.get("headers", ()):
            headers = {**options["headers"], "task": call.task.name}
            asked = task_options.take_once_options(self._app, headers)
            self._has_own_options = True
            self._keys.append(asked.settings.idempotency(call.task.name) if asked else None)
            if not self._is_single:  # The key is the whole workflow's.
                options["headers"] = {name: value for name, value in headers.items() if name != "task"}
        is_chosen = "task_id" in options
        options.setdefault("task_id", str(uuid4()))
        options.update(self._lineage)
        is_kept = not options.get("ignore_result", call.task.ignore_result)
        self.steps.append(Sent(options["task_id"], call.task, is_kept, call.convert, is_chosen))
        eta = options.get("eta")
        self.steps[-1].due = eta.timestamp() if eta else time.time() + options.get("countdown", 0)
        return call, self.steps[-1]

    def _signature(self, call: Call[Any]) -> Any:
        gathered, steps = unroll(call)
        header = [self._signature(member) for member in gathered.members] if gathered else []
        signatures = [self._step(prepare(self._app, step)) for step in steps] or [self._collector()]
        if gathered:
            signatures[0] = self._workflow("chord", header=header, body=signatures[0], kwargs={})
        return self._workflow("chain", tasks=signatures) if len(signatures) > 1 else signatures[0]

    def _step(self, call: Prepared) -> Any:
        # A native step's expiry counts from the workflow's send, and Celery's from the step's own.
        if isinstance(expires := call.options.get("expires"), float):
            call.options["expires"] = datetime.now(UTC) + timedelta(seconds=expires)
        self._add(call)
        return call.task.signature(tuple(call.args), dict(call.kwargs), dict(call.options))

    def _collector(self) -> Any:
        """Celery would flatten a group within a chord's header, so a chord makes the inner list."""
        return self._step(Prepared(self._app.tasks["celery.accumulate"], (), {"index": 0}, {}))

    def _workflow(self, kind: str, **parts: Any) -> Any:
        return self._app.signature(
            {"task": f"celery.{kind}", "subtask_type": kind, "args": (), "kwargs": parts, "options": {}}
        )
