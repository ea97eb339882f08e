"""The base class of every task."""

from __future__ import annotations

import sys
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, cast, overload

from kombu.exceptions import OperationalError

from shim import compat
from shim.compat import states
from shim.compat._send.retries import following, options_to_resend, resend
from shim.compat._tasks.call_scope import call_scope
from shim.compat._tasks.context import Context
from shim.compat._tasks.hooks import TaskHooks
from shim.compat._tasks.options import TaskOptions
from shim.compat._tasks.typed_calls import TypedCalls
from shim.compat.app.registry import _unpickle_task_v2
from shim.compat.exceptions import Ignore, MaxRetriesExceededError
from shim.interop.typed.methods import add_typed_calls

if TYPE_CHECKING:
    from datetime import datetime

    import typing_extensions
    from kombu import Producer, Queue

    from shim.compat._typing import ConfiguredBackend
    from shim.compat.backends.base import Backend
    from shim.compat.canvas import Signature
    from shim.compat.exceptions import Retry
    from shim.compat.result import AsyncResult, EagerResult

    # The defaults let `class Mine(Task)` and `self: Task` pass under --strict.
    P = typing_extensions.ParamSpec("P", default=...)
    R = typing_extensions.TypeVar("R", covariant=True, default=Any)
else:
    P = ParamSpec("P")
    R = TypeVar("R", covariant=True)
T = TypeVar("T")

__all__ = ("Context", "Task")

_SENT_ATTRIBUTES = (
    *("queue", "exchange", "routing_key", "priority", "expires"),
    *("serializer", "compression", "time_limit", "soft_time_limit"),
)


class Task(TaskOptions, TaskHooks, TypedCalls[P, R], Generic[P, R]):
    """A function that workers can run. Subclass it to add hooks, or to wrap `__call__` and `apply_async`."""

    MaxRetriesExceededError = MaxRetriesExceededError
    OperationalError = OperationalError

    __header__: Callable[..., object] | None = None  # It has the function's signature and no body.
    _backend: Backend | None = None
    _default_request: Context | None = None
    _exec_options: dict[str, Any] | None = None
    _takes_models = False

    # Running

    def run(self, *args: P.args, **kwargs: P.kwargs) -> R:
        raise NotImplementedError(f"{type(self).__name__} has no body. Give it a `run` method.")

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with call_scope(self, args, kwargs):
            return self.run(*args, **kwargs)

    def _overrides(self, name: str) -> bool:
        return getattr(self.__class__, name, None) is not getattr(Task, name, None)

    @property
    def request(self) -> Context:
        request: Context | None = self.request_stack.top
        if request is None:
            request = self._default_request = self._default_request or Context()
        return request

    def push_request(self, *args: Any, **kwargs: Any) -> None:
        """A request that is already there lends its other fields."""
        outer = self.request_stack.top or self._default_request
        fields = dict(*args, **kwargs)
        if outer is not None:
            fields = {
                **vars(outer),
                "_children": outer.children,
                "_fresh": False,
                "_blocking": False,
                **fields,
            }
        self.request_stack.push(Context(fields))

    def pop_request(self) -> None:
        self.request_stack.pop()

    # Sending

    @overload
    def delay(
        self: Task[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncResult[T]: ...
    @overload
    def delay(self, /, *args: P.args, **kwargs: P.kwargs) -> AsyncResult[R]: ...
    def delay(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.apply_async(args, kwargs)

    @overload
    def apply_async(
        self: Task[P, Coroutine[Any, Any, T]],
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        *more: Any,
        **options: Any,
    ) -> AsyncResult[T]: ...
    @overload
    def apply_async(
        self,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        *more: Any,
        **options: Any,
    ) -> AsyncResult[R]: ...
    def apply_async(
        self,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        task_id: str | None = None,
        producer: Producer | None = None,
        link: Signature | list[Signature] | None = None,
        link_error: Signature | list[Signature] | None = None,
        shadow: str | None = None,
        **options: Any,
    ) -> Any:
        """Send a call to a worker, or run it here when `task_always_eager` is on."""
        app = self.app
        if self.soft_time_limit and self.time_limit and self.soft_time_limit > self.time_limit:
            raise ValueError(
                f"{self.name} would be killed at {self.time_limit} s, before its soft limit of "
                f"{self.soft_time_limit} s. Lower soft_time_limit, or raise time_limit."
            )
        if self.typing and self.__header__:
            self.__header__(*(args or ()), **(kwargs or {}))
        if self._takes_models:
            from shim.compat._tasks.pydantic import dump_arguments

            args, kwargs = dump_arguments(args, kwargs)
        shadow = shadow or self.shadow_name(args, kwargs, options)
        options = {"ignore_result": self.ignore_result, **self._get_exec_options(), **options}
        if app.conf.get("task_always_eager"):
            from shim.compat._run.eager import apply_as_if_sent

            options.update(task_id=task_id, link=link, link_error=link_error)
            return apply_as_if_sent(self, args, kwargs, options)
        return app.send_task(
            self.name,
            args,
            kwargs,
            task_id=task_id,
            producer=producer,
            link=link,
            link_error=link_error,
            result_cls=self.AsyncResult,
            shadow=shadow,
            task_type=self,
            **options,
        )

    @overload
    def apply(
        self: Task[P, Coroutine[Any, Any, T]],
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        *more: Any,
        **options: Any,
    ) -> EagerResult[T]: ...
    @overload
    def apply(
        self,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        *more: Any,
        **options: Any,
    ) -> EagerResult[R]: ...
    def apply(
        self,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        link: Signature | list[Signature] | None = None,
        link_error: Signature | list[Signature] | None = None,
        task_id: str | None = None,
        retries: int | None = None,
        throw: bool | None = None,
        **options: Any,
    ) -> Any:
        """Run the task in this process, with its hooks and signals, and return once it has ended."""
        from shim.compat._run.eager import apply

        options.update(link=link, link_error=link_error, task_id=task_id, retries=retries, throw=throw)
        return apply(self, args or (), kwargs or {}, options)

    def _get_exec_options(self) -> dict[str, Any]:
        if self._exec_options is None:
            values = ((name, getattr(self, name, None)) for name in _SENT_ATTRIBUTES)
            self._exec_options = {name: value for name, value in values if value is not None}
        return self._exec_options

    def shadow_name(self, args: Any, kwargs: Any, options: Any) -> str | None:
        """Override it to show a call under another name in logs and monitors."""
        return None

    def retry(
        self,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        exc: BaseException | None = None,
        throw: bool = True,
        eta: datetime | None = None,
        countdown: float | None = None,
        max_retries: int | None = None,
        **options: Any,
    ) -> Retry:
        """Send the running call again and raise `Retry`. Catching that does not take the retry back."""
        if not eta and countdown is None:
            countdown = self.default_retry_delay
        retry = resend(self, args, kwargs, exc, max_retries, {"eta": eta, "countdown": countdown, **options})
        if throw:
            raise retry
        return retry

    def signature_from_request(
        self,
        request: Context | None = None,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        queue: str | Queue | None = None,
        **extra_options: Any,
    ) -> Signature:
        request = request or self.request
        options = options_to_resend(request, queue, extra_options)
        args = request.args if args is None else args
        kwargs = request.kwargs if kwargs is None else kwargs
        return self.signature(args, kwargs, options, type=self)

    subtask_from_request = signature_from_request

    # Workflows

    def signature(self, args: Any = None, *starargs: Any, **starkwargs: Any) -> Signature:
        starkwargs.setdefault("app", self.app)
        return compat.signature(self, args, *starargs, **starkwargs)

    subtask = signature

    def s(self, /, *args: Any, **kwargs: Any) -> Signature:
        return self.signature(args, kwargs)

    def si(self, /, *args: P.args, **kwargs: P.kwargs) -> Signature:
        return self.signature(args, kwargs, immutable=True)

    def chunks(self, it: Iterable[object], n: int) -> compat.chunks:
        return compat.chunks(self.s(), it, n, app=self.app)

    def map(self, it: Iterable[object]) -> compat.xmap:
        return compat.xmap(self.s(), it, app=self.app)

    def starmap(self, it: Iterable[object]) -> compat.xstarmap:
        return compat.xstarmap(self.s(), it, app=self.app)

    def replace(self, sig: Signature) -> Any:
        """Put `sig` in this call's place. It takes over the id and the rest of the workflow."""
        from shim.compat.canvas._runtime.replace import replace

        with following(self.request, states.IGNORED):
            return replace(self, sig)

    def on_replace(self, sig: Signature) -> Any:
        """Start the replacement. Override it to change or stamp `sig` first."""
        if self.request.is_eager:
            return sig.apply().get(disable_sync_subtasks=False)
        sig.delay()
        raise Ignore(f"{self.name} has handed its id to a replacement.")

    def add_to_chord(self, sig: Signature, lazy: bool = False) -> Any:
        from shim.compat.canvas._runtime.replace import add_to_chord

        return add_to_chord(self, sig, lazy)

    def add_trail(self, result: T) -> T:
        if self.trail:
            self.request.children.append(result)
        return result

    # Results and events

    @property
    def backend(self) -> ConfiguredBackend:
        return cast("ConfiguredBackend", self._backend) if self._backend else self.app.backend

    @backend.setter
    def backend(self, backend: Backend | None) -> None:
        self._backend = backend

    def AsyncResult(self, task_id: str, **kwargs: Any) -> AsyncResult[Any]:
        return self.app.AsyncResult(task_id, backend=self.backend, task_name=self.name, **kwargs)

    def update_state(
        self, task_id: str | None = None, state: str | None = None, meta: Any = None, **kwargs: Any
    ) -> None:
        """Store a state of the task's own choosing. Watchers of the job's progress see it too."""
        request = self.request
        task_id = task_id or request.id
        if task_id is None:
            raise ValueError("A direct call has no id to store a state under. Pass task_id, or use `apply`.")
        self.backend.store_result(task_id, meta, state, request=request, **kwargs)  # type: ignore[arg-type]
        if request._writer and task_id == request.id:
            request._writer.report(state, meta)

    def send_event(
        self, type_: str, retry: bool = True, retry_policy: Mapping[str, object] | None = None, **fields: Any
    ) -> None:
        with self.app.events.default_dispatcher(hostname=self.request.hostname) as dispatcher:
            dispatcher.send(type_, uuid=self.request.id, **fields)

    @property
    def __name__(self) -> str:
        kind: type = type(self)
        return kind.__name__

    def __reduce__(self) -> tuple[object, ...]:
        module = type(self).__module__
        return _unpickle_task_v2, (self.name, module if module in sys.modules else None)

    def __repr__(self) -> str:
        if self._app is None:
            return f"<unbound {type(self).__name__}>"
        return f"<@task: {self.name} of {self._app.main or '__main__'} at {id(self._app):#x}>"

    if TYPE_CHECKING:  # The decorator, its proxy and Django's base class add these.
        __wrapped__: Callable[..., Any]
        __qualname__: str
        _orig_run: Callable[..., Any]

        def _get_current_object(self) -> Self: ...
        def delay_on_commit(self, /, *args: P.args, **kwargs: P.kwargs) -> None: ...
        def apply_async_on_commit(
            self,
            args: Sequence[Any] | None = None,
            kwargs: Mapping[str, Any] | None = None,
            *more: Any,
            **options: Any,
        ) -> None: ...


add_typed_calls(Task)
BaseTask = Task
