"""Celery calls that share a job: debounced ones, unique ones, and those with an idempotency key."""

import hashlib
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from shim.core.errors import ConfigError, PayloadError
from shim.core.interface.queue import (
    CallOptions,
    Envelope,
    Idempotency,
    Options,
    Profile,
    Share,
    codec,
    profiles,
)

if TYPE_CHECKING:
    from shim.interop.messages import Message

HEADER = "shim_once"
"""It has a call's own options, such as `debounce`. It ends at the send, so no retry inherits them."""
KEY_HEADER = "shim_idempotency_key"
"""A shorter way to give the commonest of those."""


class Send:
    """One `send_task`, which may end in the job of an earlier call."""

    __slots__ = ("joined", "task_id")

    def __init__(self, task_id: str | None) -> None:
        self.task_id = task_id
        self.joined: str | None = None


sending: ContextVar[Send | None] = ContextVar("shim.once", default=None)
provisional_id: ContextVar[str | None] = ContextVar("shim.once.provisional_id", default=None)
"""A `task_id` whose maker takes the id of the send's result in its place."""


class Asked(NamedTuple):
    given: Mapping[str, Any]
    settings: Options


def take_options(headers: Any, of_task: Options | None) -> Asked:
    """Remove the call's own options from its headers, and check them."""
    given = dict(headers.pop(HEADER, None) or {})
    if (key := headers.pop(KEY_HEADER, None)) is not None:
        given["idempotency_key"] = key
    settings = Options("", idempotency_window=(of_task or Options("")).idempotency_window)
    return Asked(given, settings.changed(given, CallOptions))


def idempotency(headers: Any, body: Any, asked: Asked | None) -> Idempotency | None:
    """A retry that Celery's worker sent may still have the header."""
    if not asked or not asked.settings.idempotency_key or headers.get("retries"):
        return None
    if headers.get("group") or body[2].get("chain") or body[2].get("chord"):
        raise ConfigError(
            f"{headers['task']} has an idempotency key within a chain, group or chord, whose other calls "
            "would wait for ever if it were skipped. Build the workflow with call(), then() and gather()."
        )
    return asked.settings.idempotency(headers["task"])


def share(message: "Message", job: Envelope, profile: Profile, asked: Asked | None) -> Share | None:
    """Whoever fixed a call's id, or gave it callbacks, waits for that very call. So it joins no other."""
    debounce, max_wait, is_unique = profile.debounce, profile.max_wait, profile.is_unique
    if asked:
        given, settings = asked
        debounce = settings.debounce if "debounce" in given else debounce
        max_wait = settings.max_wait if "max_wait" in given else max_wait
        is_unique = settings.unique if "unique" in given else is_unique
    if not (debounce or is_unique) or job.member_of or job.waits_on:
        return None
    send = sending.get()
    may_join = send and send.task_id in (None, provisional_id.get()) and not any(message.payload[2].values())
    if is_unique:
        return Share("join" if may_join else "hold", profiles.digest("unique", _identity(message, profile)))
    if not may_join:
        return None
    is_bare = profile.is_keyed and not job.line_key
    subject = [_identity(message, profile)] if is_bare else job.line_key
    return Share("debounce", profiles.digest(job.kind, job.name, subject), debounce or 0, max_wait)


def _identity(message: "Message", profile: Profile) -> str:
    name = message.headers["task"]
    try:
        args, kwargs = codec.unpack(codec.pack([list(message.payload[0]), message.payload[1]]))
    except PayloadError:  # Only Celery's serializer knows one of the values.
        return profiles.digest(name, hashlib.sha256(message.body).digest())
    return profiles.identity(name, profile, args, kwargs)


def follow(headers: Any, ids: Sequence[str] | None) -> None:
    """Make the send give the result of the job that its call has joined, if it has."""
    if ids:
        headers["id"] = ids[0]
        if send := sending.get():
            send.joined = ids[0]
