"""`Signature`: one call to one task, which runs as one job, and the base of every other primitive."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum
from functools import singledispatch
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, overload

from shim.compat._send import stored_steps
from shim.compat._state import get_current_worker_task
from shim.compat.canvas import stamps
from shim.compat.canvas._runtime import reservations
from shim.compat.canvas.signature_dict import Args, Kwargs, Options, SignatureDict, Stored, listed
from shim.compat.canvas.stamps import StampingVisitor
from shim.compat.utils import uuid
from shim.interop import gateway, long_chains

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from shim.compat import result
    from shim.compat.app.base import Celery

    R_co = TypeVar("R_co", covariant=True, default=Any)
else:
    from typing import TypeVar

    R_co = TypeVar("R_co", covariant=True)


class Kind(Enum):
    """What a signature compiles as. Unlike `subtask_type`, an application's subclass inherits it."""

    TASK = "task"
    CHAIN = "chain"
    GROUP = "group"
    CHORD = "chord"
    CHUNKS = "chunks"


class Signature(SignatureDict, Generic[R_co]):
    """A send gives a single result, a group's or none, by the shape of the workflow, so its type is open."""

    TYPES: ClassVar[dict[str, type[Signature]]] = {}
    _kind: ClassVar[Kind] = Kind.TASK

    @classmethod
    def register_type(cls, name: str | None = None) -> Callable[[type[S]], type[S]]:
        def register(subclass: type[S]) -> type[S]:
            cls.TYPES[name or subclass.__name__] = subclass
            return subclass

        return register

    @classmethod
    def from_dict(cls, d: Stored, app: Celery | None = None) -> Signature:
        kind = cls.TYPES.get(d.get("subtask_type") or "", cls)
        if d.get("subtask_type") and d["subtask_type"] not in cls.TYPES:
            raise KeyError(f"Unknown subtask_type {d['subtask_type']!r}: use Signature.register_type()")
        if not issubclass(cls, kind):
            return kind.from_dict(d, app=app)
        # Subclasses take other constructor arguments, and the dictionary already holds all of their state.
        restored = dict.__new__(cls)
        SignatureDict.__init__(restored, d, app=app)
        restored._restore()
        return restored

    def AsyncResult(self, task_id: str, **kwargs: Any) -> result.AsyncResult:
        return (self._known_task() or self.app).AsyncResult(task_id, **kwargs)

    def __call__(self, /, *partial_args: Any, **partial_kwargs: Any) -> Any:
        args, kwargs = self._arguments(partial_args, partial_kwargs)
        return self.type(*args, **kwargs)

    def delay(self, /, *partial_args: object, **partial_kwargs: object) -> Any:
        return self.apply_async(partial_args, partial_kwargs)

    def apply(self, args: Args = None, kwargs: Kwargs = None, **options: Any) -> Any:
        given = {name: value for name, value in options.items() if value is not None}
        return self.type.apply(*self._arguments(args, kwargs), **(self.options | given))

    def apply_async(self, args: Args = None, kwargs: Kwargs = None, **options: Any) -> Any:
        if reservations.OPTION in self.options:
            return self._send_reserved(args, kwargs, options)
        note_send(self.options)
        given = {name: value for name, value in options.items() if value is not None}
        if self.options.get("group_id"):  # A task stays in the group that it was frozen into.
            given.pop("group_id", None)
        options = self.options | given
        if not long_chains.reference(options.get("chain")):
            return self._send_call(args, kwargs, options)
        with gateway.batch(self.app) as sent:
            result = self._send_call(args, kwargs, options)
        if not sent:  # A custom `apply_async` has put it off, and by then the stored steps will be gone.
            stored_steps.complete(self.app, options["chain"])
        return result

    def freeze(
        self,
        _id: str | None = None,
        group_id: str | None = None,
        chord: Stored | None = None,
        root_id: str | None = None,
        parent_id: str | None = None,
        group_index: int | None = None,
    ) -> Any:
        """Give every task its id now, and return the result that sending will fill. Ids already set stay."""
        place = {
            "group_id": group_id,
            "chord": chord,
            "root_id": root_id,
            "parent_id": parent_id,
            "group_index": group_index,
        }
        self.options.update((name, value) for name, value in place.items() if value is not None)
        return self._freeze(self.id or _id)

    def stamp(
        self, visitor: StampingVisitor | None = None, append_stamps: bool = False, **headers: object
    ) -> Self:
        self.stamp_links(visitor, append_stamps, **headers)
        given = stamps.visit(visitor, "on_signature", self, headers, append_stamps)
        self.options.update(stamps.combine(self.options, given, append_stamps))
        return self

    def stamp_links(
        self, visitor: StampingVisitor | None, append_stamps: bool = False, **headers: object
    ) -> None:
        for option, event in (("link", "on_callback"), ("link_error", "on_errback")):
            if links := self._links(option):
                self.options[option] = links
            for link in links:
                given = stamps.visit(visitor, event, link, headers, append_stamps)
                link.stamp(visitor, append_stamps, **given)

    def flatten_links(self) -> list[Signature]:
        return [self, *(found for link in self._links("link") for found in link.flatten_links())]

    def __or__(self, other: Signature) -> Signature:  # type: ignore[override]
        return pipe(private_copy(self), other) if isinstance(other, Signature) else NotImplemented

    __ior__ = __or__  # type: ignore[assignment]

    def __invert__(self) -> Any:
        return self.apply_async().get()

    def __reduce__(self) -> tuple[object, ...]:
        return signature, (self.__json__(),)

    def _send_call(self, args: Args, kwargs: Kwargs, options: Options) -> result.AsyncResult:
        if (task := self._known_task()) is None:
            return self.app.send_task(self.task, *self._arguments(args, kwargs), **options)
        return task.apply_async(*self._arguments(args, kwargs), **options)

    def _send_reserved(self, args: Args, kwargs: Kwargs, options: Options) -> Any:
        """Send one that was added to a chord lazily, together with the mark that its position has a job."""
        twin = self.clone()
        with gateway.batch(self.app, reservations.mark(twin.options.pop(reservations.OPTION))):
            return twin.apply_async(args, kwargs, **options)

    def _links(self, option: str) -> list[Signature]:
        return signatures(self.options.get(option), self._app)

    def _restore(self) -> None:
        """Turn the nested dictionaries of a stored signature back into signatures."""

    def _freeze(self, task_id: str | None) -> result.ResultBase | None:
        self.id = task_id or uuid()
        self.options.setdefault("reply_to", self.app.thread_oid)
        return self.AsyncResult(self.id)


S = TypeVar("S", bound=Signature)


@singledispatch
def pipe(left: object, right: Signature) -> Signature:
    """`left | right`, which may change `left`. `compose` registers a function for each class of `left`."""
    raise TypeError(f"A workflow is made of signatures, such as task.s(...), but got {left!r}")


def private_copy(part: Signature) -> Signature:
    """What `pipe` may change without touching the caller's signature. It never changes a single task."""
    return part.clone() if part._kind in (Kind.CHAIN, Kind.GROUP, Kind.CHORD) else part


def note_send(options: Options) -> None:
    """The running task learns of its retry or replacement, even if a custom `apply_async` puts it off."""
    if options.get("member_of") and (running := get_current_worker_task()):
        running.request.note_send(options)


def signature(varies: Any, *args: Any, **kwargs: Any) -> Signature:
    if isinstance(varies, Signature):
        return varies.clone()
    if isinstance(varies, dict):
        return Signature.from_dict(varies, app=kwargs.get("app"))
    return Signature(varies, *args, **kwargs)


@overload
def maybe_signature(d: None, app: Celery | None = None, clone: bool = False) -> None: ...
@overload
def maybe_signature(d: Mapping[str, object], app: Celery | None = None, clone: bool = False) -> Signature: ...
def maybe_signature(d: object, app: Celery | None = None, clone: bool = False) -> Signature | None:
    if d is None:
        return None
    found = as_signature(d, app)
    found = found.clone() if clone else found
    if app is not None:
        found._app = app
    return found


def as_signature(value: object, app: Celery | None) -> Signature:
    if isinstance(value, Signature):
        return value
    if isinstance(value, dict | str) or hasattr(value, "apply_async"):
        return signature(value, app=app)
    raise TypeError(f"A workflow is made of signatures, such as task.s(...), but got {value!r}")


def signatures(value: object, app: Celery | None) -> list[Signature]:
    return [as_signature(item, app) for item in listed(value)]
