"""The types of `app.native` and its tasks, for type checkers only. shim/interop/typed has the code."""

from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar, Unpack, overload

from shim.compat._tasks.typed_calls import TypedCalls
from shim.compat.canvas import Signature, chunks, xmap, xstarmap
from shim.compat.result import AsyncResult, EagerResult
from shim.core.interface.queue import App, AsyncTask, Duration, Job, Parameters, SyncTask, Task, TaskOptions

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Args = Sequence[Any] | None
Kwargs = Mapping[str, Any] | None

if TYPE_CHECKING:

    class _Signature(Parameters):
        def __call__(
            self, args: Args = None, kwargs: Kwargs = None, options: Kwargs = None, **more: Any
        ) -> Signature: ...

    class CeleryCalls(Task[P, R_co], Generic[P, R_co]):
        signature: _Signature

        def delay(self, /, *args: P.args, **kwargs: P.kwargs) -> AsyncResult[R_co]: ...
        def delay_on_commit(self, /, *args: P.args, **kwargs: P.kwargs) -> None: ...
        def apply_async(
            self, args: Args = None, kwargs: Kwargs = None, *more: Any, **options: Any
        ) -> AsyncResult[R_co]: ...
        def apply_async_on_commit(
            self, args: Args = None, kwargs: Kwargs = None, *more: Any, **options: Any
        ) -> None: ...
        def apply(
            self, args: Args = None, kwargs: Kwargs = None, *more: Any, **options: Any
        ) -> EagerResult[R_co]: ...
        def s(self, /, *args: Any, **kwargs: Any) -> Signature: ...
        def si(self, /, *args: P.args, **kwargs: P.kwargs) -> Signature: ...
        def subtask(self, args: Args = None, *more: Any, **options: Any) -> Signature: ...
        def map(self, it: Iterable[object]) -> xmap: ...
        def starmap(self, it: Iterable[object]) -> xstarmap: ...
        def chunks(self, it: Iterable[object], n: int) -> chunks: ...
        def AsyncResult(self, task_id: str, **kwargs: Any) -> AsyncResult[R_co]: ...

    class NativeSyncTask(CeleryCalls[P, R_co], SyncTask[P, R_co]): ...

    class NativeAsyncTask(CeleryCalls[P, R_co], AsyncTask[P, R_co]): ...

    class _Decorator(Protocol):
        @overload
        def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> NativeAsyncTask[P, R]: ...  # type: ignore[overload-overlap]
        @overload
        def __call__(self, function: Callable[P, R], /) -> NativeSyncTask[P, R]: ...

    class NativeApp(App):
        @overload
        def task(  # type: ignore[overload-overlap]
            self,
            function: Callable[P, Coroutine[Any, Any, R]],
            /,
            *,
            name: str | None = None,
            **options: Unpack[TaskOptions],
        ) -> NativeAsyncTask[P, R]: ...
        @overload
        def task(
            self, function: Callable[P, R], /, *, name: str | None = None, **options: Unpack[TaskOptions]
        ) -> NativeSyncTask[P, R]: ...
        @overload
        def task(self, /, *, name: str | None = None, **options: Unpack[TaskOptions]) -> _Decorator: ...
        def task(self, *args: Any, **options: Any) -> Any: ...

        def cron(
            self,
            expression: str | None = None,
            /,
            *,
            every: Duration | None = None,
            tz: str | tzinfo | None = None,
            name: str | None = None,
            **options: Unpack[TaskOptions],
        ) -> _Decorator: ...

        @overload
        def job(self, id: str) -> Job[Any]: ...
        @overload
        def job(self, id: str, task: TypedCalls[..., Coroutine[Any, Any, R]]) -> Job[R]: ...
        @overload
        def job(self, id: str, task: Task[..., R] | TypedCalls[..., R]) -> Job[R]: ...
        def job(self, id: str, task: Any = None) -> Job[Any]: ...
