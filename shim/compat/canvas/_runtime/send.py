"""Enqueues the first jobs of a tree, with all that they need to carry it on.

Of a chain, only the first step is enqueued. Its message has the later ones, last first, and the worker
enqueues the next in the script that settles the step before it. A group's members are enqueued together.
A chord's members also get a position in its barrier, where a parked job holds the body.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from shim.compat import states
from shim.compat._send import stored_steps
from shim.compat.canvas._plan.edits import with_arguments, with_place
from shim.compat.canvas._plan.tree import Join, Leaf, Node, Par, Seq, last_part, result_id
from shim.compat.canvas._plan.views import signature_of
from shim.compat.canvas._runtime.barrier import Arrival, Barrier, Position
from shim.compat.canvas.members import LazyMembers
from shim.compat.canvas.signature_dict import Stored, plain
from shim.compat.canvas.signatures import Signature
from shim.interop import gateway, send_retries

if TYPE_CHECKING:
    from shim.compat.app.base import Celery


def send(node: Node, app: Celery, later: list[Stored] | None, position: Position | None) -> None:
    """The tree must have its ids. `later` steps follow it, and the last of all arrives at `position`."""
    match node:
        case Leaf():
            _send_task(node, later, position)
        case Seq([first, *rest]):
            steps = [*(later or ()), *(plain(signature_of(step, app)) for step in reversed(rest))]
            send(first, app, steps or None, position)
        case Par(members) if members:
            stored_steps.complete(app, later)  # Only one job can take over stored steps.
            # As one member of a chord, a group gathers its own results and arrives with the list.
            _send_members(node, app, later, Barrier(app, None, position) if position else None)
        case Join():
            _send_chord(node, app, later, position)
        case _ if position:
            Arrival(states.SUCCESS, []).send(app, position)


def _send_task(task: Leaf, later: list[Stored] | None, position: Position | None, **place: Any) -> None:
    # A map takes the route of the task that it calls only when it is sent by itself.
    task.signature().apply_async(
        chain=later, member_of=position, add_to_parent=False, route_name=None, **place
    )


def _send_chord(chord: Join, app: Celery, later: list[Stored] | None, position: Position | None) -> None:
    header, body = chord.header, chord.body
    if isinstance(last := last_part(body), Leaf) and not last.options.get("group_id"):
        body = with_place(body, {"group_id": header.id})
    if not header.members:
        return send(with_arguments(body, ([],)), app, later, position)
    parked = signature_of(body, app)
    if later:
        parked.set(chain=later)
    # Members see the body's name and id as `request.chord`, without its arguments and further steps.
    seen = dict(Signature(parked.task, task_id=result_id(body)))
    _send_members(header, app, None, Barrier(app, parked, position), seen)


def _send_members(
    group: Par, app: Celery, later: list[Stored] | None, barrier: Barrier | None, chord: Stored | None = None
) -> None:
    shared: dict[str, object] = {"group_id": group.id, "chord": chord} if chord else {"group_id": group.id}
    try:
        for batch, last in _batches(group):
            with gateway.collecting() as effects:
                for index, member in batch:
                    position = barrier.position(index) if barrier else None
                    place = {**shared, "group_index": index}
                    if isinstance(member, Leaf):
                        _send_task(member, later, position, **place)
                    else:
                        send(with_place(member, place), app, later, position)
            if barrier:
                barrier.admit(effects, [member for _, member in batch], last)
            elif effects:
                with send_retries.applied(app.conf, {}):
                    gateway.emit(app, *effects)
    except BaseException as error:
        if barrier:
            barrier.give_up(error)
        raise


def _batches(group: Par) -> Iterator[tuple[list[tuple[int, Node]], bool]]:
    """The members that are sent all or none, with their indexes, and whether no more follow.

    A generator's members go one at a time, as in Celery, since it may wait for those that it has yielded.
    That cannot help inside a larger send that is all or none.
    """
    if isinstance(group.members, LazyMembers) and not gateway.is_collecting():
        yield from (([member], False) for member in enumerate(group.members))
        yield [], True
    else:
        yield list(enumerate(group.members)), True
