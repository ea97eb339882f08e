"""The outcome of a task that ran in this process."""

from collections.abc import Callable
from typing import Any, Self, cast

from shim.compat import states
from shim.compat.result.base import assert_will_not_block
from shim.compat.result.single import AsyncResult, Meta, R


class EagerResult(AsyncResult[R]):
    """Holds its own outcome, so it needs no backend."""

    _cache: Meta
    backend = None  # type: ignore[assignment]

    def __init__(
        self, id: str, ret_value: Any, state: str, traceback: str | None = None, name: str | None = None
    ) -> None:
        self.id = id
        self._cache = {
            "task_id": id,
            "result": ret_value,
            "status": state,
            "traceback": traceback,
            "name": name,
        }

    @property
    def supports_native_join(self) -> bool:
        return False

    def exists(self) -> bool:
        return True

    def ready(self) -> bool:
        return True

    def get(  # type: ignore[override]
        self,
        timeout: float | None = None,
        propagate: bool = True,
        disable_sync_subtasks: bool = True,
        callback: Callable[[str, Any], object] | None = None,
        **kwargs: Any,
    ) -> R:
        if disable_sync_subtasks:
            assert_will_not_block()
        return cast(R, self.maybe_throw(propagate, callback) if self.state in states.READY_STATES else None)

    wait = get  # type: ignore[assignment]

    def revoke(self, *args: Any, **kwargs: Any) -> None:
        self._cache["status"] = states.REVOKED

    def _forget_own(self) -> None:
        """Nothing is stored."""

    def __copy__(self) -> Self:
        return type(self)(*self.__reduce_args__())

    def __reduce_args__(self) -> tuple[Any, ...]:
        return self.id, self.result, self.state, self.traceback, self.name
