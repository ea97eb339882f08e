"""Runs a Celery call as the native task that now has its name."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from shim.core.interface.queue import SENT_OPTIONS, Outcome, Result, codec, results

if TYPE_CHECKING:
    from shim.core.interface.runner import Attempt

T_co = TypeVar("T_co", covariant=True)

OVERRIDES = "shim_overrides"
"""The header with the native options that one call was given."""
TWIN_MARK = "_is_native_twin"
SENT_HEADERS: ContextVar[Mapping[str, Any] | None] = ContextVar("shim_sent_headers", default=None)
"""The headers of the Celery call that is running as a native task."""


class _Registry(Protocol[T_co]):
    @property
    def tasks(self) -> Mapping[str, T_co]: ...


def celery_task(app: _Registry[T_co], name: str) -> T_co | None:
    """The app's task of this name, unless that is only the twin of a native task."""
    task = app.tasks.get(name)
    return None if getattr(task, TWIN_MARK, False) else task


def native_payload(args: Sequence[object], kwargs: Mapping[str, object], headers: Mapping[str, Any]) -> bytes:
    hard, soft = headers.get("timelimit") or (0, 0)
    options = {"timeout": float(hard or soft)} if hard or soft else {}
    options |= {name: value for name, value in headers.get(OVERRIDES, {}).items() if name in SENT_OPTIONS}
    return codec.pack([[list(args), kwargs], options or None])


async def run_natively(
    attempt: "Attempt", args: Sequence[object], kwargs: Mapping[str, object], headers: Mapping[str, Any]
) -> Outcome | None:
    """The core applies the task's retries, limits and hooks. A chord or chain is left to the caller."""
    from shim.core.interface.runner import runner  # A process that only sends imports nothing of the worker.

    delivery = attempt.delivery
    payload = native_payload(args, kwargs, headers)
    attempt.delivery = replace(delivery, payload=payload, member_of=None, waits_on=None)
    token = SENT_HEADERS.set(headers)
    try:
        return await runner.run(attempt)
    finally:
        SENT_HEADERS.reset(token)
        attempt.delivery = delivery


def native_result(ended: Outcome) -> bytes:
    """The stored form that `results.value_of` and `results.error_of` read."""
    return next((effect.value for effect in ended.effects if isinstance(effect, Result)), results.abortion())
