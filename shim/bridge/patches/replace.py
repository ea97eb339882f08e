"""Hands the native waiters of a call on to its replacement. Celery keeps a stamp only for a retry."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from celery.canvas import StampingVisitor

from shim.interop.as_celery import STAMP

if TYPE_CHECKING:
    from celery import Signature, Task

    from shim.bridge.patches.install import Bridge


class _Stamp(StampingVisitor):  # type: ignore[misc]
    """Only a visitor reaches a chord's body."""

    def __init__(self, waiters: object) -> None:
        self._waiters = waiters

    def on_signature(self, sig: "Signature", **headers: object) -> dict[str, object]:
        return {STAMP: self._waiters}


def on_replace(bridge: "Bridge", task: "Task", send: Callable[..., object], sig: "Signature") -> object:
    if waiters := (task.request.stamps or {}).get(STAMP):
        sig.stamp(_Stamp(waiters))
    return send(sig)
