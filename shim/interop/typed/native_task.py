"""A task of `app.native`, which also takes Celery's calls. compat's `native_types` has their types."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from shim.core.interface.queue import AsyncTask, Parameters, SyncTask, Task, codec, described
from shim.interop.typed.options import for_native_task
from shim.interop.typed.portable import portable_call
from shim.interop.typed.protocols import SendableTask
from shim.interop.typed.typed_result import with_conversion

Args = Sequence[Any] | None
Kwargs = Mapping[str, Any] | None


class _Signature(Parameters):
    """The core's `task.signature` describes the parameters, and Celery's is a method. This is both."""

    task: "CeleryCalls"

    def __call__(self, args: Args = None, kwargs: Kwargs = None, options: Kwargs = None, **more: Any) -> Any:
        args, kwargs, options = self.task.as_celery_call(
            args, kwargs, options or {}, (0,) if more.get("immutable") else (0, 1), more.get("serializer")
        )
        return self.task.twin.signature(args, kwargs, options, **more)


class CeleryCalls(Task[..., Any]):
    """Each call is sent by the task's twin, so routes, signals and the app's base class apply."""

    parameters_class = _Signature
    signature: _Signature
    twin: SendableTask
    _changes: Mapping[str, Any] = {}

    def options(self, **changes: Any) -> Self:
        changed = super().options(**changes)
        changed._changes = {**self._changes, **changes}
        changed.signature = copy.copy(self.signature)
        changed.signature.task = changed
        return changed

    def as_celery_call(
        self,
        args: Args,
        kwargs: Kwargs,
        options: Mapping[str, Any],
        skipped: Sequence[int] = (0,),
        serializer: str | None = None,
    ) -> tuple[Sequence[Any], Mapping[str, Any], dict[str, Any]]:
        """Dataclasses, enums and models become plain data, which the worker rebuilds by their annotations."""
        args, kwargs, reduced = tuple(args or ()), dict(kwargs or {}), list[Any]()
        packed, own = codec.pack([args, kwargs], reduced), for_native_task(self, self._changes)
        if self.signature.takes_secrets or any(map(described.is_secretive, reduced)):
            own.update(argsrepr="(not kept)", kwargsrepr="{}")
        if "eta" in options or "countdown" in options:
            own = {name: value for name, value in own.items() if name not in ("eta", "countdown")}
        if "headers" in own:
            options = {**options, "headers": {**own["headers"], **(options.get("headers") or {})}}
        if reduced:
            args, kwargs = codec.unpack(packed)
        serializer = serializer or options.get("serializer") or self.twin.serializer
        return *portable_call(self.signature, args, kwargs, serializer, skipped), {**own, **options}

    def _send(self, method: str, args: Args, kwargs: Kwargs, more: Sequence[Any], options: Kwargs) -> Any:
        if self.checks_calls:
            self.signature.check_shape(self.name, len(args or ()), kwargs or {})
        args, kwargs, options = self.as_celery_call(args, kwargs, options or {})
        if method.startswith("delay"):
            if not options:  # The app's base class may override `delay` itself.
                return self._typed(getattr(self.twin, method)(*args, **kwargs))
            method = method.replace("delay", "apply_async")
        return self._typed(getattr(self.twin, method)(args, kwargs, *more, **options))

    def _typed(self, result: Any) -> Any:
        return with_conversion(result, self.signature.result)

    def delay(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._send("delay", args, kwargs, (), None)

    def delay_on_commit(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._send("delay_on_commit", args, kwargs, (), None)

    def apply_async(self, args: Args = None, kwargs: Kwargs = None, *more: Any, **options: Any) -> Any:
        return self._send("apply_async", args, kwargs, more, options)

    def apply_async_on_commit(
        self, args: Args = None, kwargs: Kwargs = None, *more: Any, **options: Any
    ) -> Any:
        return self._send("apply_async_on_commit", args, kwargs, more, options)

    def apply(self, args: Args = None, kwargs: Kwargs = None, *more: Any, **options: Any) -> Any:
        return self._send("apply", args, kwargs, more, options)

    def s(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.signature(args, kwargs)

    def si(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.signature(args, kwargs, immutable=True)

    def subtask(self, *args: Any, **kwargs: Any) -> Any:
        return self.signature(*args, **kwargs)

    def map(self, it: Iterable[object]) -> Any:
        return self._of_twin("map")(it)

    def starmap(self, it: Iterable[object]) -> Any:
        return self._of_twin("starmap")(it)

    def chunks(self, it: Iterable[object], n: int) -> Any:
        return self._of_twin("chunks")(it, n)

    def AsyncResult(self, task_id: str, **kwargs: Any) -> Any:
        return self._typed(self._of_twin("AsyncResult")(task_id, **kwargs))

    def _of_twin(self, method: str) -> Any:
        return getattr(self.twin, method)


class SyncCeleryCalls(CeleryCalls, SyncTask[..., Any]):
    pass


class AsyncCeleryCalls(CeleryCalls, AsyncTask[..., Any]):
    pass
