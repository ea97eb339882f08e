"""What follows a failure: a result for each task that will now never run, and their error callbacks.

Both functions return the requests of those tasks that are members of a chord that Celery began. Such a chord
counts in the result backend, and the caller must tell it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from shim.compat import states
from shim.compat._send import stored_steps
from shim.compat._send.callbacks import call_errbacks
from shim.compat._tasks.context import Context
from shim.compat.canvas._plan.edits import distinct
from shim.compat.canvas._plan.rules import plan
from shim.compat.canvas._plan.tree import Join, Leaf, Node, Par, Seq, ends_in_group, result_id, tasks
from shim.compat.canvas.signature_dict import Stored
from shim.compat.canvas.signatures import Signature, signatures
from shim.interop import gateway

if TYPE_CHECKING:
    from shim.compat.app.base import Celery


def skip(app: Celery, steps: Iterable[Stored], error: BaseException, state: str) -> list[Context]:
    """Give every task in `steps` this error as its result, so that nobody waits for one for ever."""
    skipped = (task for step in signatures(steps, app) for task in tasks(plan(step, app)))
    requests = [_request_for(task) for task in skipped if task.options.get("task_id")]
    for request in requests:
        if write := app.backend.result_effect(request.id, error, state, None, request):
            gateway.emit(app, write)
        else:
            app.backend.store_result(request.id, error, state, request=request)
    return [request for request in requests if request.chord and request.group]


def fail_body(app: Celery, body: Signature, error: BaseException) -> list[Context]:
    """Fail a chord's body without running it, and with it the rest of its chain."""
    tree = plan(body, app)
    if ends_in_group(tree):
        # A group's `get` looks at no parent, so it could not find the header's own exception.
        error = error.__cause__ or error
    for task, errbacks in _errbacks(tree):
        if errbacks:
            request = _request_for(task, errbacks)
            # The error callbacks may read the stored failure.
            app.backend.store_result(request.id, error, states.FAILURE, request=request)
            call_errbacks(app, request, error, None)
    later = stored_steps.all_that_can_be_read(app, body.options.get("chain"))
    return skip(app, [body, *later], error, states.FAILURE)


def _errbacks(node: Node) -> Iterator[tuple[Leaf, list[Signature]]]:
    """The error callbacks that are due when a tree cannot start, with the task that each is told of."""
    match node:
        case Leaf(source, options=options):
            yield node, signatures(options.get("link_error"), source._app)
        case Seq(steps, own):
            # A chain's own error callbacks are told of the chain, whose id is that of its last step.
            yield Leaf.of(Signature("celery.chain", task_id=result_id(node))), list(own)
            for task, errbacks in _errbacks(steps[0]) if steps else ():
                yield task, distinct(own, errbacks)[len(own) :]
        case Par(members):
            for member in members:
                yield from _errbacks(member)
        case Join(_, body):
            yield from _errbacks(body)


def _request_for(task: Leaf, errbacks: list[Signature] | None = None) -> Context:
    options = task.options
    return Context(
        id=options.get("task_id"),
        task=task.source.task,
        args=task.args,
        kwargs=task.kwargs,
        group=options.get("group_id"),
        group_index=options.get("group_index"),
        chord=options.get("chord"),
        root_id=options.get("root_id"),
        delivery_info={},
        errbacks=errbacks,
    )
