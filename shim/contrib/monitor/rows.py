"""A job or one of its attempts, as text that is safe to show."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

import msgpack

from shim.contrib.monitor.labels import cut
from shim.core.errors import PayloadError
from shim.core.interface.queue import (
    CHECKPOINT,
    App,
    Delivery,
    Entry,
    Fate,
    Match,
    Task,
    annotations,
    codec,
    dead_letters,
    described,
    line_key,
    masking,
)

LONGEST = 2000
_NOT_SHOWN = "(...)"
LEASE_LAPSED = "Its worker stopped renewing its lease"
LAPSED = "(hidden, and no longer kept)"

NO_TYPE = "other"
_TYPE = re.compile(r"(?:[\w<>]+\.)*(\w+)(?::|$|\()")


def error_type(reason: str) -> str:
    """The name of the exception's class, which a reason starts with."""
    return found[1] if (found := _TYPE.match(reason)) else NO_TYPE


@dataclass
class Row:
    id: str
    name: str
    queue: str
    state: str
    at: float
    """When it is due, or while it runs when it started, or when it ended."""
    attempt: int = 1
    arguments: str = _NOT_SHOWN
    worker: str = ""
    waited: float | None = None
    took: float | None = None
    reason: str = ""
    traceback: str = ""
    parent: str = ""
    waits_for: str = ""
    """Why a queued or throttled job has not started."""
    line_key: str | None = field(default=None, repr=False)
    key: bytes = field(default=b"", repr=False)
    links: set[str] = field(default_factory=set, repr=False)
    """Jobs that share one of these are in the same workflow."""
    member_of: str = field(default="", repr=False)
    waits_on: str = field(default="", repr=False)
    chain: Sequence[tuple[str, str]] = field(default=(), repr=False)
    group: str = field(default="", repr=False)
    runs_alone: bool = field(default=False, repr=False)
    """Whether it is a dead letter whose failure has ended its workflow for good."""
    holds_text: bool = field(default=False, repr=False)
    """Whether the search's text is in arguments that the row has no room for."""

    def masked(self) -> "Row":
        """A waiting call is stored as it was sent, and the first release masked nothing."""
        self.arguments, self.reason, self.traceback = map(
            masking.mask, (self.arguments, self.reason, self.traceback)
        )
        return self

    @property
    def began(self) -> float:
        """Redis gives it in whole milliseconds, so quick jobs in a row may share one."""
        return round(self.at - (self.took or 0), 3)

    @property
    def note(self) -> str:
        """The one line that a list shows about it."""
        return ". ".join(filter(None, [self.reason, self.waits_for and f"Waits for {self.waits_for}"]))

    @property
    def replay_note(self) -> str:
        return "Its workflow has failed, and will not resume: a replay runs without it." * self.runs_alone

    def plain(self) -> dict[str, Any]:
        shown = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        return {**shown, "key": self.line_key, "replay_note": self.replay_note}


def of_job(app: App, found: Match, worker: str = "", *, is_brief: bool = False) -> Row:
    """A brief row is quick to make, and lacks the arguments."""
    job = found.delivery
    if job is None:
        job_id = found.key.partition(b"\t")[0].decode(errors="replace")
        return Row(job_id, "", "", found.state, found.since or 0, reason=found.reason, key=found.key).masked()
    state = _state(job, found.state)
    row = Row(job.id, job.name, job.queue, state, found.since or job.due, job.attempt, worker=worker)
    row.key, row.reason = found.key, found.reason or _fate_of(job, state)
    row.line_key = line_key.decode(job.line_key) if job.line_key else None
    if job.deferred_since and not row.reason:
        row.reason = "No worker that took it knows this task"
    _link(row, job.member_of[0] if job.member_of else "", job.waits_on or "")
    row.runs_alone = state == "dead" and _has_ended_its_workflow(job)
    if job.payload.startswith(dead_letters.LAPSED):
        row.arguments = LAPSED
    elif is_brief:
        return row
    elif job.kind == "native" and (shown := _as_its_sender_shows_it(job.payload)):
        row.arguments = _joined(*shown)
    elif job.kind == "native" and job.payload:
        row.arguments = _native_arguments(app, row, job.payload)
    elif job.kind == "celery" and job.payload:
        from shim.interop.replays import attempt_number
        from shim.interop.summary import peek, summary

        headers, row.chain = peek(job.payload)
        _summarise(row, summary({**headers, "id": job.id}, LONGEST))
        row.attempt = attempt_number(headers, job)
    return row.masked()


def _has_ended_its_workflow(job: Delivery) -> bool:
    """A barrier takes each position once. A plain Celery chain has none, and goes on after a replay."""
    if job.member_of or job.kind != "celery":
        return bool(job.member_of)
    from shim.interop.summary import leads_to_a_chord

    return any(word in job.payload for word in (b"group", b"member_of")) and leads_to_a_chord(job.payload)


def later_steps(found: Match) -> list[Row]:
    """The calls that are not yet jobs, because this one carries them."""
    job = found.delivery
    if job is None or job.kind not in ("celery", "chord") or _state(job, found.state) in ("dead", "aborted"):
        return []
    from shim.interop.summary import later_steps

    steps = later_steps(job.payload, is_join=job.kind == "chord")
    cause, links = "the steps before it", {job.id}
    return [Row(id, name, job.queue, "blocked", job.due, waits_for=cause, links=links) for name, id in steps]


def _state(job: Delivery, place: str) -> str:
    if place != "dead" and job.fate in (Fate.ABORTED, Fate.TERMINATED):
        return "aborted"  # It waits only for a worker to run its failure path.
    return "lost" if place == "queued" and job.fate in _LOSSES and not _is_handed_back(job) else place


def _is_handed_back(job: Delivery) -> bool:
    return job.fate is Fate.STOPPED and job.detail == CHECKPOINT


def _fate_of(job: Delivery, state: str) -> str:
    """A job keeps the fate of its last run while it runs again."""
    if _is_handed_back(job):
        return "It stopped at a checkpoint, to resume from there" if state != "running" else ""
    if state == "running" and job.fate in _LOSSES:
        return "An earlier run was cut short"
    return _FATES.get(job.fate, "")


def worker_name(consumer: str) -> str:
    return re.sub(r"-\d+-[0-9a-f]{6}\b[^@]*$", "", consumer)


def of_attempt(app: App, consumer: str, entry: Entry) -> Row:
    row = Row(entry.id, entry.name, entry.queue, entry.state, entry.started + entry.took, entry.attempt)
    row.worker = worker_name(consumer)
    row.waited, row.traceback = max(entry.started - entry.due, 0), entry.trace
    row.took = entry.took if consumer else None
    row.reason = reason_of(entry)
    _link(row, entry.member_of, entry.waits_on)
    if isinstance(entry.call, bytes):
        row.arguments = _native_arguments(app, row, entry.call)
    elif entry.call:
        _summarise(row, entry.call)
    return row.masked()


def reason_of(entry: Entry) -> str:
    if reason := entry.reason or cut(entry.trace.rstrip().rpartition("\n")[2], 500):
        return reason
    if entry.state != "succeeded" and entry.fate in _FATES:
        return _FATES[entry.fate]
    return "A step before it did not succeed" if entry.state == "failed" and entry.waits_on else ""


_LOSSES = (Fate.LOST, Fate.CRASHED, Fate.STOPPED)
_FATES: dict[str, str] = {
    Fate.LOST: "Its worker was lost while it ran",
    Fate.CRASHED: "Its process died while it ran",
    Fate.STOPPED: "A shutdown cut its run short",
    Fate.TIMEOUT: "It passed its time limit",
    Fate.TERMINATED: "It was stopped while it ran",
    Fate.EXPIRED: "It expired",
    Fate.CONDEMNED: "It was lost too often",
}


def _link(row: Row, member_of: str, waits_on: str) -> None:
    row.member_of, row.waits_on = member_of, waits_on
    row.links |= {member_of, waits_on} - {""}


def _summarise(row: Row, summary: Sequence[str]) -> None:
    args, kwargs, *family = summary
    root, parent, row.group = family or ("", "", "")
    row.parent = "" if parent == row.id else parent  # Celery names a job as the parent of its own retry.
    row.arguments = _joined(args, kwargs)
    row.links |= {root or row.id, row.parent, row.group} - {""}


def _joined(args: str, kwargs: str) -> str:
    return args if kwargs == "{}" else kwargs if args in ("()", "[]") else f"{args} {kwargs}"


def _as_its_sender_shows_it(payload: bytes) -> tuple[str, str] | None:
    if described.HEADER.encode() not in payload:
        return None
    with suppress(PayloadError):
        match codec.unpack(payload):
            case [_, {"headers": {described.HEADER: [str(args), str(kwargs)]}}]:
                return args, kwargs
    return _NOT_SHOWN, "{}"


def _native_arguments(app: App, row: Row, payload: bytes) -> str:
    """They are the first of the payload's two parts, so its start may be enough."""
    task, reader = app.tasks.get(row.name), msgpack.Unpacker(max_buffer_size=len(payload))
    try:
        reader.feed(payload[1:])
        reader.skip()
        call = codec.unpack(payload[1 : 1 + reader.tell()])
    except (msgpack.UnpackException, ValueError, PayloadError):
        return _NOT_SHOWN
    match call:
        case [list(args), dict(kwargs)]:
            names = _positional_names(task, len(args) + 1)[bool(row.waits_on) :]
            shown = [shown_as(task, name, value) for name, value in zip(names, args[:50], strict=False)]
            shown += [f"{name}={shown_as(task, name, value)}" for name, value in list(kwargs.items())[:50]]
            return cut(f"({', '.join(shown)})", LONGEST)
    return _NOT_SHOWN


def _positional_names(task: Task[..., Any] | None, count: int) -> list[str]:
    parameters = annotations.signature(task.function).parameters.values() if task and task.function else ()
    names = [each.name for each in parameters if each.kind <= each.VAR_POSITIONAL] or [""]
    return names + names[-1:] * count


def shown_as(task: Task[..., Any] | None, parameter: str, value: Any) -> str:
    """As its declared type, so that a `SecretStr`, or a field with `repr=False`, stays hidden."""
    try:
        if task and parameter == "return":
            value = task.signature.result(value)
        elif task:
            value = task.signature.arguments((), {parameter: value})[1][parameter]
    except PayloadError:
        return "<does not fit its annotation>"
    return masking.mask(described.describe(value))
