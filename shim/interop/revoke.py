"""Celery's revokes. They go to Redis and not to workers, so they hold while no worker runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from signal import Signals
from typing import TYPE_CHECKING, Any

from kombu.exceptions import DecodeError
from kombu.utils.functional import maybe_list

from shim.core.errors import ConfigError
from shim.core.interface.queue import Fate, fleet, queries, transitions
from shim.interop import gateway, messages, scopes, stamps

if TYPE_CHECKING:
    from shim.core.interface.queue import Delivery, Effect, Steps
    from shim.interop.protocols import CeleryApp, CeleryBackend

COMMANDS = ("revoke", "revoke_by_stamped_headers", "terminate")

_WAITING = frozenset({"PENDING", "RECEIVED", "RETRY", "REJECTED"})
ENDED = frozenset({"SUCCESS", "FAILURE", "REVOKED"})


def apply(
    app: CeleryApp, command: str, arguments: Mapping[str, Any], *, celery_hears: bool = False
) -> dict[str, Any]:
    """Do the caller's part of a remote command, and return the arguments for the workers' part."""
    if command not in COMMANDS:
        return dict(arguments)
    terminate, signal = command == "terminate" or bool(arguments.get("terminate")), arguments.get("signal")
    if command == "revoke_by_stamped_headers":
        headers = _as_mapping(arguments["headers"])
        return {**arguments, "headers": headers, "live": by_stamps(app, headers, terminate, signal)}
    ids = [str(task_id) for task_id in maybe_list(arguments["task_id"]) or ()]
    live = revoke(app, ids, terminate, signal, celery_hears=celery_hears)
    return {**arguments, "task_id": ids, "live": live}


def revoke(
    app: CeleryApp,
    ids: Sequence[str],
    terminate: bool,
    signal: str | int | None,
    *,
    celery_hears: bool = False,
) -> list[str]:
    """End the ids' jobs, and store REVOKED for each call that has not started. Returns those with a job.

    `celery_hears` says that Celery's workers get this revoke too. An id with no job here is then left to
    them, since only they know whether it is running.
    """
    ids = _within_scope(app, ids)
    had_job = end_jobs(app, ids, _signal_number(signal) if terminate else None)
    backend, live = app.backend, [task_id for task_id, found in zip(ids, had_job, strict=True) if found]
    if not _is_readable(backend):
        return live
    for task_id, found in zip(ids, had_job, strict=True):
        if _is_stored_elsewhere(app, task_id) if found else celery_hears:
            continue
        state = backend.get_state(task_id)
        if state in _WAITING or (terminate and state not in ENDED):
            backend.mark_as_revoked(task_id, "revoked")
    return live


def _within_scope(app: CeleryApp, ids: Sequence[str]) -> Sequence[str]:
    """Leave out the jobs of queues that only workers with another `control_exchange` serve."""
    ours, theirs = list[fleet.Member](), list[fleet.Member]()
    for worker in gateway.run(app, fleet.roster()) if ids else ():
        (ours if scopes.hears(app.conf, worker.info) else theirs).append(worker)
    if not theirs:
        return ids

    def is_only_theirs(queue: str) -> bool:
        return any(queue in each.served for each in theirs) and not any(queue in each.served for each in ours)

    def is_theirs(task_id: str) -> bool:
        queues = {job.queue for _, job in gateway.run(app, queries.deliveries(task_id))}
        return bool(queues) and all(map(is_only_theirs, queues))

    return [task_id for task_id in ids if not is_theirs(task_id)]


def end_jobs(app: CeleryApp, ids: Sequence[str], signal: int | None = None) -> list[bool]:
    """The part of a revoke that reads no result. It says for each id whether it had a job."""
    announce = partial(_revoked_effect, app.backend)
    return gateway.run(app, transitions.revoke(ids, signal=signal, announce=announce))


def _revoked_effect(backend: CeleryBackend, task_id: str) -> Effect | None:
    """Only compat's backends can have the revoke's own script store the state."""
    return backend.revoked_effect(task_id) if hasattr(backend, "revoked_effect") else None


def _is_stored_elsewhere(app: CeleryApp, task_id: str) -> bool:
    """The script stores a waiting job's state if it can, and a running job's worker stores its own."""
    return bool(_revoked_effect(app.backend, task_id)) or (
        "running" in gateway.run(app, queries.status(task_id))[1]
    )


def runs_elsewhere(revoked: Delivery) -> Steps[bool]:
    """Whether another call with this one's id is running, whose state a revoke must leave alone."""
    live = yield from queries.deliveries(revoked.id)
    return any(
        state == "running" and each.key != revoked.key and each.fate is not Fate.ABORTED
        for state, each in live
    )


def by_stamps(
    app: CeleryApp, headers: Mapping[str, object], terminate: bool, signal: str | int | None
) -> list[str]:
    """Revoke the calls that have any of these stamps, later ones too. Returns the ids that it terminated."""
    number, marks = _signal_number(signal), stamps.marks(headers)
    gateway.run(app, stamps.revoke(headers, scopes.control(app.conf)))
    # A worker finds the mark when it claims a call, but a scheduled call may outlast the mark.
    revoke(app, [job.id for job in _scheduled(app) if _has_stamp(job, marks)], False, None)
    if not terminate:
        return []
    return revoke(app, [job.id for job in _running(app) if _has_stamp(job, marks)], True, number)


def _scheduled(app: CeleryApp) -> Iterator[Delivery]:
    for start in count(0, transitions.BATCH):
        if not (page := gateway.run(app, queries.scheduled(start))):
            return
        yield from page


def _running(app: CeleryApp) -> Iterator[Delivery]:
    for worker in gateway.run(app, fleet.roster()):
        yield from (job.delivery for job in gateway.run(app, queries.running(worker.id)))


def _has_stamp(delivery: Delivery, marks: set[str]) -> bool:
    try:
        message = messages.unpack(delivery.payload, delivery.id, delivery.name, delivery.queue)
    except DecodeError:  # It is not a Celery call.
        return False
    found = message.headers.get("stamps")
    return isinstance(found, dict) and not marks.isdisjoint(stamps.marks(found))


def stored_state(backend: CeleryBackend, task_id: str) -> str | None:
    """None if the backend keeps nothing that this process could read."""
    return backend.get_state(task_id) if _is_readable(backend) else None


def _is_readable(backend: CeleryBackend) -> bool:
    return backend.persistent and backend.as_uri() != "disabled://"


def _signal_number(signal: str | int | None) -> int:
    text = str(signal or "SIGTERM").strip().upper()
    try:
        return Signals(int(text)) if text.isdecimal() else Signals["SIG" + text.removeprefix("SIG")]
    except (KeyError, ValueError):
        raise ConfigError(f"{signal!r} is not a signal. Name one such as SIGTERM or SIGKILL.") from None


def _as_mapping(headers: Mapping[str, object] | Sequence[str] | str) -> Mapping[str, object]:
    """The command line gives stamps as `header=value`."""
    if isinstance(headers, Mapping):
        return headers
    values: dict[str, list[str]] = {}
    for text in maybe_list(headers):
        header, equals, value = text.partition("=")
        if not equals:
            raise ConfigError(f"Write a stamp as header=value, and not as {text!r}.")
        values.setdefault(header, []).append(value)
    return {header: given if len(given) > 1 else given[0] for header, given in values.items()}
