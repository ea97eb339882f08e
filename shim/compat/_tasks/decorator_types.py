"""The type of `app.task` and `shared_task`. Only type checkers import it."""

from collections.abc import Callable
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from shim.compat._typing import CustomTask
from shim.compat.app.task import Task

P = ParamSpec("P")
R = TypeVar("R")
B = TypeVar("B", bound=Task)
B_co = TypeVar("B_co", covariant=True)


class CeleryOptions(TypedDict, total=False):
    """Any other keyword declares an attribute. The values are `Any`, so they never choose an overload."""

    Request: Any
    acks_late: Any
    acks_on_failure: Any
    acks_on_failure_or_timeout: Any
    acks_on_timeout: Any
    after_return: Any
    autoretry_for: Any
    backend: Any
    before_start: Any
    compression: Any
    default_retry_delay: Any
    dont_autoretry_for: Any
    exchange: Any
    expires: Any
    filter: Any
    ignore_result: Any
    lazy: Any
    max_retries: Any
    name: Any
    on_failure: Any
    on_retry: Any
    on_success: Any
    priority: Any
    queue: Any
    rate_limit: Any
    reject_on_worker_lost: Any
    resultrepr_maxsize: Any
    retry_backoff: Any
    retry_backoff_max: Any
    retry_jitter: Any
    retry_kwargs: Any
    retry_on_worker_lost: Any
    routing_key: Any
    send_events: Any
    serializer: Any
    shared: Any
    shim_options: Any
    soft_time_limit: Any
    store_eager_result: Any
    store_errors_even_if_ignored: Any
    throws: Any
    time_limit: Any
    track_started: Any
    trail: Any
    typing: Any


class _Plain(Protocol):
    def __call__(self, fun: Callable[P, R], /) -> Task[P, R]: ...


class _Bound(Protocol):
    def __call__(self, fun: Callable[Concatenate[Any, P], R], /) -> Task[P, R]: ...


class _Custom(Protocol[B_co]):
    def __call__(self, fun: Callable[P, R], /) -> CustomTask[P, R, B_co]: ...


class _BoundCustom(Protocol[B_co]):
    def __call__(self, fun: Callable[Concatenate[Any, P], R], /) -> CustomTask[P, R, B_co]: ...


class _Unchecked(Protocol):
    def __call__(self, fun: Callable[..., Any], /) -> CustomTask[..., Any, Any]: ...


class Decorator(Protocol):
    """Each form has a plain and a bound overload. `pydantic=True` takes plain data, so it checks no call.

    `base` has one type throughout, or mypy would give up on a base class that has no annotations.
    """

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self,
        fun: Callable[P, R],
        /,
        *,
        bind: Literal[False] = False,
        pydantic: Literal[False] = False,
        **options: Unpack[CeleryOptions],
    ) -> Task[P, R]: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self,
        fun: Callable[Concatenate[Any, P], R],
        /,
        *,
        bind: Literal[True],
        pydantic: Literal[False] = False,
        **options: Unpack[CeleryOptions],
    ) -> Task[P, R]: ...
    @overload
    def __call__(
        self,
        fun: Callable[P, R],
        /,
        *,
        bind: Literal[False] = False,
        pydantic: Literal[False] = False,
        **options: Any,
    ) -> CustomTask[P, R, Any]: ...
    @overload
    def __call__(
        self,
        fun: Callable[Concatenate[Any, P], R],
        /,
        *,
        bind: Literal[True],
        pydantic: Literal[False] = False,
        **options: Any,
    ) -> CustomTask[P, R, Any]: ...
    @overload
    def __call__(
        self, fun: Callable[..., Any], /, *, pydantic: bool, **options: Any
    ) -> CustomTask[..., Any, Any]: ...
    @overload
    def __call__(
        self, fun: Callable[..., Any], /, *, bind: bool, **options: Any
    ) -> CustomTask[..., Any, Any]: ...
    @overload
    def __call__(
        self,
        *,
        bind: Literal[False] = False,
        pydantic: Literal[False] = False,
        **options: Unpack[CeleryOptions],
    ) -> _Plain: ...
    @overload
    def __call__(
        self, *, bind: Literal[True], pydantic: Literal[False] = False, **options: Unpack[CeleryOptions]
    ) -> _Bound: ...
    @overload
    def __call__(
        self, *, base: type[B] | None, bind: Literal[False] = False, **options: Unpack[CeleryOptions]
    ) -> _Custom[B]: ...
    @overload
    def __call__(
        self, *, base: type[B] | None, bind: Literal[True], **options: Unpack[CeleryOptions]
    ) -> _BoundCustom[B]: ...
    @overload
    def __call__(
        self,
        *,
        base: type[B] | None = None,
        bind: Literal[False] = False,
        pydantic: Literal[False] = False,
        **options: Any,
    ) -> _Custom[Any]: ...
    @overload
    def __call__(
        self,
        *,
        base: type[B] | None = None,
        bind: Literal[True],
        pydantic: Literal[False] = False,
        **options: Any,
    ) -> _BoundCustom[Any]: ...
    @overload
    def __call__(self, *, base: type[B] | None = None, **options: Any) -> _Unchecked: ...
