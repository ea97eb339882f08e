"""The second chord counter, which only a migration needs.

A chord that shim begins counts in one of the core's barriers. One that real Celery began counts in the result
backend, and its members may reach shim's workers before it ends. This module finishes those, and nothing else
uses it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from shim.compat import states
from shim.compat._send.callbacks import logger
from shim.compat.backends._redis import scripts
from shim.compat.backends.cache import CacheBackend
from shim.compat.backends.redis import RedisBackend
from shim.compat.canvas._runtime.failure import fail_body
from shim.compat.canvas.signatures import Signature, as_signature
from shim.compat.exceptions import ChordError
from shim.compat.result import GroupResult, ResultBase, ResultSet, result_from_tuple
from shim.core.interface.queue import transfer
from shim.interop import gateway
from shim.interop.redis_backend import chord_keys

if TYPE_CHECKING:
    from shim.compat._tasks.context import Context
    from shim.compat.app.base import Celery
    from shim.compat.app.task import Task
    from shim.compat.result.base import ResultTuple
    from shim.compat.result.sets import Member

_CLAIM_LIFE = 86400


class EndedMember(NamedTuple):
    id: str
    state: str
    value: Any


def member_ended(app: Celery, request: Context, state: str, value: object) -> None:
    backend, group_id = app.backend, _group_of(request)
    if isinstance(backend, RedisBackend):
        if members := _count_in_redis(backend, request, state, value):
            # Celery stores only a header with groups inside it, for the shape of its results.
            _conclude(app, request.chord, members, app.GroupResult.restore(group_id))
    elif hasattr(backend, "on_chord_part_return"):  # An add-on's backend counts the stored results itself.
        backend.store_result(request.id, value, state, request=request)
        backend.on_chord_part_return(request, state, value)
    elif isinstance(backend, CacheBackend) and (header := app.GroupResult.restore(group_id)):
        backend.store_result(request.id, value, state, request=request)
        if header.ready() and gateway.run(app, transfer.claim_mark(group_id, request.id, _CLAIM_LIFE)):
            _conclude(app, request.chord, _stored(header), header)


def add_member(app: Celery, request: Context, given: object, lazy: bool) -> Signature | ResultBase:
    """This is `Task.add_to_chord` for such a chord."""
    backend = app.backend
    if not isinstance(backend, RedisBackend):
        raise NotImplementedError("A chord that Celery began can only be added to on the Redis backend.")
    member = as_signature(given, app).clone()
    member.set(chord=request.chord, group_id=request.group, group_index=request.group_index)
    result: ResultBase = member.freeze()
    backend.incr(chord_keys(backend, _group_of(request)).added)
    if not lazy:
        member.delay()
    return member if lazy else result


def unlock(
    task: Task,
    group_id: str,
    callback: object,
    interval: float | None = None,
    result: Iterable[ResultTuple] = (),
    max_retries: int | None = None,
    **options: object,
) -> None:
    """This is the task `celery.chord_unlock`, by which Celery polls any other backend."""
    app = task.app
    header = app.GroupResult(group_id, [result_from_tuple(member, app=app) for member in result])
    if not header.ready():
        raise task.retry(countdown=interval or app.conf.result_chord_retry_interval, max_retries=max_retries)
    _conclude(app, callback, _stored(header), header)


def _group_of(request: Context) -> str:
    if not request.group:
        raise ChordError(f"Task {request.id} has a chord's body but no group id, so it cannot be counted.")
    return request.group


def _count_in_redis(backend: RedisBackend, request: Context, state: str, value: object) -> list[EndedMember]:
    index = "+inf" if request.group_index is None else str(request.group_index)
    ordered = backend._transport_options.get("result_chord_ordered", True)
    entry = backend.encode([1, request.id, state, backend.encode_result(value, state)])
    life = max(backend.expires or 0, 7 * _CLAIM_LIFE)
    keys, member = chord_keys(backend, _group_of(request)), f"{request.id}:{index}"
    entries = backend.ensure(
        scripts.count_chord_member, (backend._keys, keys, member, entry, index if ordered else None, life)
    )
    return [
        EndedMember(
            id, state, backend.exception_to_python(value) if state in states.EXCEPTION_STATES else value
        )
        for _, id, state, value in map(backend.decode, entries)
    ]


def _stored(header: GroupResult) -> list[EndedMember]:
    return [EndedMember(leaf.id, leaf.state, leaf.result) for leaf in header._leaves()]


def _conclude(app: Celery, given: object, members: Sequence[EndedMember], header: GroupResult | None) -> None:
    body = as_signature(given, app)
    for id, state, value in members:
        if state in states.PROPAGATE_STATES:
            error = ChordError(f"Dependency {id} raised {value!r}")
            error.__cause__ = value
            logger.error("Chord %r raised: %r", body.id, error)
            for member in fail_body(app, body, error):
                member_ended(app, member, states.FAILURE, error)
            return
    values = {id: value for id, _, value in members}
    body.apply_async(([value for *_, value in members] if header is None else _shaped(header, values),))


def _shaped(result: Member, values: Mapping[str, object]) -> object:
    if isinstance(result, ResultSet):
        return [_shaped(member, values) for member in result.results]
    return values[result.id] if result.id in values else result.result  # noqa: SIM401 (it reads the backend)
