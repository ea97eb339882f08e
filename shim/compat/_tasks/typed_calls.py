"""The types of a task's `enqueue`, `options` and `call`. shim/interop/typed has the code, for both modes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
T = TypeVar("T")

if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine
    from datetime import datetime
    from typing import Literal, TypedDict, Unpack
    from uuid import UUID

    from shim.core.interface.queue import Call, Duration, Job

    class CallOptions(TypedDict, total=False):
        """Those of a native call's options that a Celery call can have."""

        queue: str
        priority: str | None
        delay: Duration | None
        at: datetime | None
        expires: Duration | datetime | None
        job_id: str | None
        key: str | int | UUID | None
        timeout: Duration | Callable[[], Duration | None] | None
        keep_result: bool
        unique: Literal[False]
        debounce: Duration | None
        max_wait: Duration | None
        idempotency_key: str | int | UUID | None
        idempotency_window: Duration


class TypedCalls(Generic[P, R]):
    """The job of an `async def` task has the result of its coroutine, hence the overloads."""

    if TYPE_CHECKING:

        def options(self, **changes: Unpack[CallOptions]) -> TypedCalls[P, R]: ...

        @overload
        def call(
            self: TypedCalls[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
        ) -> Call[T]: ...
        @overload
        def call(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[R]: ...
        def call(self, /, *args: Any, **kwargs: Any) -> Any: ...

        @overload
        async def enqueue(
            self: TypedCalls[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
        ) -> Job[T]: ...
        @overload
        async def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]: ...
        async def enqueue(self, /, *args: Any, **kwargs: Any) -> Any: ...

        @overload
        def enqueue_sync(
            self: TypedCalls[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
        ) -> Job[T]: ...
        @overload
        def enqueue_sync(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]: ...
        def enqueue_sync(self, /, *args: Any, **kwargs: Any) -> Any: ...
