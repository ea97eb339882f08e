"""Calls that are not yet sent, and how a workflow of them is laid out as jobs.

Every step is written at once. A step that needs earlier ones waits behind a barrier, where each
of them leaves its result. So a later step has a status and can be aborted before its turn.
"""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, Protocol, TypeVar

import msgpack

from shim.core.api import profiles
from shim.core.api.job import Job
from shim.core.errors import ConfigError
from shim.core.model.effects import Effect, Envelope, Idempotency, Open, Put, Share
from shim.core.payload import codec, described

if TYPE_CHECKING:
    from shim.core.api.app import App
    from shim.core.api.guest import Guest
    from shim.core.api.task import Task

GATHER = "shim.gather"

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
T_contra = TypeVar("T_contra", contravariant=True)

_LIST_OF_TWO = msgpack.Packer().pack_array_header(2)
_NO_EXTRAS = codec.pack(None)


class Accepting(Protocol[T_contra, P, R_co]):
    """A task whose first parameter takes the step before's result."""

    def call(self, first: T_contra, /, *args: P.args, **kwargs: P.kwargs) -> "Call[R_co]": ...


class Call(Generic[R_co]):
    """A task call or a workflow that is not yet sent. Each enqueue makes new jobs."""

    __slots__ = ("guest",)
    guest: "Guest | None"
    """It sends the call in place of the app's producer."""
    by_name: frozenset[str] = frozenset()
    """The tasks in it that the app knows only by name."""

    async def enqueue(self) -> Job[R_co]:
        return await (self.guest or app_of(self).producer).send(self)

    def enqueue_sync(self) -> Job[R_co]:
        return (self.guest or app_of(self).producer).send_sync(self)

    def then(self, task: Accepting[R_co, P, R], /, *args: P.args, **kwargs: P.kwargs) -> "Call[R]":
        """Follow this with `task`, which gets this result first and then the arguments given here."""
        following: Any = task
        if not hasattr(following, "_as_step"):
            raise ConfigError(f"then() takes a task and its further arguments, not {task!r}.")
        step: Call[R] = following._as_step(args, kwargs, self)
        return step


class Step(Call[Any]):
    """Its arguments are packed at once, so later changes to them are not sent."""

    __slots__ = ("after", "args", "arguments", "by_name", "kwargs", "line_key", "shown", "task")

    def __init__(
        self,
        task: "Task[..., Any]",
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        after: Call[Any] | None = None,
    ) -> None:
        self.task = task
        self.args = args
        self.kwargs = kwargs
        self.after = after
        self.guest = task.app.guest or (after.guest if after else None)
        self.by_name = after.by_name if after else Call.by_name
        if task.function is None:
            self.by_name |= {task.name}
        skipped = 0 if after is None else 1
        if task.checks_calls:
            task.signature.check_shape(task.name, skipped + len(args), kwargs)
        self.arguments, self.shown = task.signature.pack(task.name, args, kwargs, skipped)
        self.line_key = task.settings.callers_key or (self._key() if task.key_reader else "")

    def _key(self) -> str:
        """It is "" if it depends on an earlier step's result. A worker then works it out."""
        assert self.task.key_reader
        args, kwargs = codec.unpack(self.arguments)
        if self.after is None:
            return self.task.key_of(args, kwargs)
        reader = self.task.key_reader
        if reader.needs_first_argument() or self.task.signature.converts(str(reader.key)):
            return ""
        return reader.read([None, *args], kwargs, self.task.signature.injected(len(args) + 1, kwargs))

    def __repr__(self) -> str:
        return f"<Call {self.task.name}>"

    def new_id(self) -> str:
        settings = self.task.settings
        if not settings.unique:
            return settings.job_id or os.urandom(16).hex()
        return self._identity()

    def _identity(self) -> str:
        return profiles.identity(self.task.name, self.task.profile(), *codec.unpack(self.arguments))

    def share(self) -> Share:
        """A debounced call whose key only a worker can tell is joined only by calls with its arguments."""
        settings = self.task.settings
        subject = [self._identity()] if not self.line_key and self.task.profile().is_keyed else self.line_key
        digest = profiles.digest("native", self.task.name, subject)
        return Share("debounce", digest, settings.debounce or 0, settings.max_wait)

    def as_published(self, *, is_alone: bool) -> "Step":
        """A call by name, as the task's own code would send it. The caller's options come first."""
        profile, settings = self.task.profile(), self.task.settings
        if not (profile.is_keyed or profile.is_ordered or profile.is_unique or profile.debounce):
            return self
        changes: dict[str, Any] = {"ordered": profile.is_ordered}
        if is_alone and not (settings.job_id or settings.unique or settings.debounce):
            changes |= {"unique": profile.is_unique, "debounce": profile.debounce}
        changes["max_wait"] = profile.max_wait
        step = copy.copy(self)
        step.task = copy.copy(self.task)
        step.task.settings = replace(
            settings, **{name: value for name, value in changes.items() if name not in self.task.given}
        )
        if self.after is None:
            step.line_key = self.line_key or profiles.key_of(profile, *codec.unpack(self.arguments))
        return step


class Gather(Call[Any]):
    __slots__ = ("by_name", "members")

    def __init__(self, members: list[Call[Any]]) -> None:
        self.members = members
        self.guest = next((member.guest for member in members if member.guest), None)
        self.by_name = Call.by_name.union(*(member.by_name for member in members))


def gather(calls: Iterable[Call[R]]) -> Call[list[R]]:
    """Run the calls side by side. The result lists theirs in order."""
    members = list(several(calls))
    for member in members:
        require_call(member)
    return Gather(members)


def several(calls: Iterable[Call[R]]) -> Iterable[Call[R]]:
    if isinstance(calls, Call):
        raise ConfigError(f"Expected a list of calls, not the one call {calls!r}.")
    return calls


def require_call(call: object) -> None:
    if not isinstance(call, Call):
        raise ConfigError(f"Expected a call such as task.call(...), not {call!r}.")


def _first_step(call: Call[Any]) -> Step | None:
    if isinstance(call, Gather):
        return next(filter(None, map(_first_step, call.members)), None)
    if not isinstance(call, Step):
        raise ConfigError(f"{call!r} is not a call of this app's tasks. Send it with its own enqueue().")
    return call


def app_of(call: Call[Any]) -> "App":
    if step := _first_step(call):
        return step.task.app
    raise ConfigError("An empty gather belongs to no app. Follow it with then(), or use app.enqueue_many().")


def converter(call: Call[Any]) -> Callable[[Any], Any]:
    """What turns the call's unpacked result into its declared type."""
    if isinstance(call, Step):
        return call.task.signature.result
    assert isinstance(call, Gather)
    converters = [converter(member) for member in call.members]
    return lambda values: [convert(value) for convert, value in zip(converters, values, strict=True)]


class Planned(NamedTuple):
    """One job of a send."""

    id: str
    step: Step
    member_of: tuple[str, str] | None = None
    waits_on: str | None = None
    inputs: int = 0
    """How many earlier jobs it waits for."""
    as_list: bool = False
    earlier: Sequence[str] = ()
    """On the last step: the ids of all the others, for a handle that is made from its id."""
    idempotency: Idempotency | None = None
    """On the last step: that of the whole send."""

    def effects(self, headers: dict[str, Any] | None = None) -> Sequence[Effect]:
        task, settings = self.step.task, self.step.task.settings
        extras = {name: settings.read(name) for name in task.overridden} if task.overridden else {}
        if self.idempotency and 0 < settings.keep_result < self.idempotency.window:
            extras["keep_result"] = self.idempotency.window
        if self.step.shown:
            headers = {**(headers or {}), described.HEADER: list(self.step.shown)}
        if headers:
            extras["headers"] = headers
        if self.as_list:
            extras["gather"] = self.inputs
        if self.earlier:
            extras["earlier"] = self.earlier
        # A payload is [[args, kwargs], extras]. The arguments were packed when the call was made.
        payload = _LIST_OF_TWO + self.step.arguments + (codec.pack(extras) if extras else _NO_EXTRAS)
        job = Envelope(self.id, task.name, settings.queue, payload, "native", task.priority, settings.delay)
        job.at, job.member_of = settings.at, self.member_of
        if isinstance(settings.expires, datetime):
            job.expires_at = settings.expires.timestamp()
        else:
            job.expires_in = settings.expires
        job.mode = "unique" if settings.unique else "fresh" if settings.job_id else ""
        job.waits_on, job.line_key, job.is_ordered = self.waits_on, self.step.line_key, settings.ordered
        if settings.debounce:
            job.share = self.step.share()
        return (Open(self.waits_on, self.inputs), Put(job)) if self.waits_on else (Put(job),)


def plan(call: Call[Any], app: "App") -> list[Planned]:
    """The call's jobs, with the last step first and each barrier before its members."""
    if isinstance(call, Step) and call.after is None and call.task.app is app:
        step = call.as_published(is_alone=True) if call.by_name else call
        if step.task.settings.idempotency_key:
            return [Planned(step.new_id(), step, idempotency=step.task.settings.idempotency(step.task.name))]
        return [Planned(step.new_id(), step)]
    require_call(call)
    last, *others = _walk(call, app)
    tasks = (job.step.task for job in (last, *others))
    once = only_idempotency(task.settings.idempotency(task.name) for task in tasks)
    return [last._replace(earlier=[job.id for job in reversed(others)], idempotency=once), *others]


def only_idempotency(of_steps: Iterable[Idempotency | None]) -> Idempotency | None:
    found = {each.digest: each for each in of_steps if each}
    if len(found) > 1:
        raise ConfigError(
            "A workflow is sent whole or not at all, so it takes one idempotency_key. Give that to one of "
            "its steps, or send the calls with enqueue_many()."
        )
    return next(iter(found.values()), None)


def may_join(call: Call[Any]) -> bool:
    """Whether the call's job may turn out to be an earlier one, which only Redis's answer tells."""
    pending = [call]
    while pending:
        call = pending.pop()
        if isinstance(call, Gather):
            pending += call.members
        elif isinstance(call, Step):
            if call.by_name or call.task.settings.debounce or call.task.settings.idempotency_key:
                return True
            pending += [call.after] if call.after else []
    return False


def _walk(last: Call[Any], app: "App") -> Iterator[Planned]:
    pending: list[tuple[Call[Any], tuple[str, str] | None, str]] = [(last, None, app.default_queue)]
    while pending:
        call, member_of, nearby_queue = pending.pop()
        step = call if isinstance(call, Step) else _collector(call, app, nearby_queue)
        if step.task.app is not app:
            raise ConfigError(f"{step.task.name} belongs to another app, so this one cannot send it.")
        if step.task.settings.unique:
            raise ConfigError(
                f"{step.task.name} is unique, and a workflow cannot share a step with another caller. "
                "Use its options(unique=False) here."
            )
        if step.task.settings.debounce:
            raise ConfigError(
                f"{step.task.name} is debounced, and a workflow cannot share a step with another caller. "
                "Use its options(debounce=None) here."
            )
        if step.task.function is None:
            step = step.as_published(is_alone=False)
        as_list = isinstance(step.after, Gather)
        inputs = step.after.members if isinstance(step.after, Gather) else [step.after] if step.after else []
        barrier = os.urandom(12).hex()
        yield Planned(step.new_id(), step, member_of, barrier if step.after else None, len(inputs), as_list)
        for position in reversed(range(len(inputs))):
            pending.append((inputs[position], (barrier, str(position)), step.task.settings.queue))


def _collector(gathered: Call[Any], app: "App", nearby_queue: str) -> Step:
    """A gather with no step after it ends in a built-in one, on a queue that some worker must serve."""
    first = _first_step(gathered)
    task = app.tasks[GATHER].options(queue=first.task.settings.queue if first else nearby_queue)
    return Step(task, (), {}, gathered)
