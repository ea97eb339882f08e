"""How a running task changes its own workflow."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from shim.compat._tasks.context import Context
from shim.compat.canvas._plan.rules import is_empty, plan, sequence
from shim.compat.canvas._plan.tree import ends_in_group, has_tasks
from shim.compat.canvas._plan.views import signature_of
from shim.compat.canvas._runtime import celery_chords, reservations
from shim.compat.canvas.signatures import Kind, Signature, as_signature, signatures
from shim.compat.exceptions import ImproperlyConfigured
from shim.compat.utils import uuid
from shim.core.interface.queue import Grow
from shim.interop import gateway

if TYPE_CHECKING:
    from shim.compat.app.task import Task


def replace(task: Task, given: object) -> Any:
    """The replacement ends in a task with this one's id, and takes over all that was to follow."""
    request, sig = task.request, as_signature(given, task.app).clone()
    if "chord" in sig.options:
        raise ImproperlyConfigured(
            "The replacement already belongs to a chord. Pass a new signature to `replace`."
        )
    if is_empty(sig, Kind.CHAIN):
        # Tests match the first sentence, so it is Celery's.
        raise ImproperlyConfigured("Cannot replace with an empty chain. Return a value instead.")
    if request.stamps:
        sig.stamp(**request.stamps)
    if request.is_eager:  # It runs in line, and its value becomes this task's.
        return task.on_replace(sig)

    if ends_in_group(plan(sig, task.app)) or sig.freeze(request.id).id != request.id:
        last = _accumulator(task, request)
        if request.stamps:
            last.stamp(**request.stamps)
        steps = sequence((plan(each, task.app) for each in (sig, last)), task.app)
        sig = signature_of(steps.steps[0] if len(steps.steps) == 1 else steps, task.app)
    for callback in signatures(request.callbacks, task.app):
        sig.link(callback)
    for errback in signatures(request.errbacks, task.app):
        sig.link_error(errback)
    inherited = {
        "chain": request.chain,
        "member_of": request.member_of,
        "chord": request.chord,
        "group_id": request.group,
        "group_index": request.group_index,
        "root_id": request.root_id,
        "replaced_task_nesting": request.replaced_task_nesting + 1,
    }
    sig.set(**{name: value for name, value in inherited.items() if value is not None})
    return task.on_replace(sig)


def add_to_chord(task: Task, given: object, lazy: bool) -> Any:
    """Give the chord one more position. It cannot be complete yet, as this task has not arrived."""
    request = task.request
    if request.chord and request.group and not request.member_of:
        return celery_chords.add_member(task.app, request, given, lazy)
    if not request.member_of or request.delivery is None:
        raise ValueError(f"{task.name} cannot add to a chord, because this call is in no chord's header.")
    barrier, own = request.member_of
    # Its result sorts after this task's, in the order of adding. A second run of this task adds afresh.
    position = barrier, f"{own.partition(' ')[0]} {time.time_ns()} {uuid()}"
    sig = as_signature(given, task.app).clone()
    sig.set(member_of=position, chord=request.chord, group_id=request.group, group_index=request.group_index)
    result = sig.freeze()
    if not has_tasks(plan(sig, task.app)):
        return sig if lazy else result
    if lazy:
        patience = reservations.patience_of(task.app)
        gateway.emit(
            task.app, Grow(barrier, 1), reservations.watch(position, request.delivery.queue, patience)
        )
        sig.options[reservations.OPTION] = reservations.name_of(position)
        return sig
    with gateway.batch(task.app, Grow(barrier, 1)):
        sig.delay()
    return result


def _accumulator(task: Task, request: Context) -> Signature:
    """A last step that stores what it is given under this task's id, on a queue that is being served."""
    options = {"task_id": request.id, "queue": request.delivery and request.delivery.queue}
    return Signature("celery.accumulate", kwargs={"index": 0}, options=options, app=task.app)
