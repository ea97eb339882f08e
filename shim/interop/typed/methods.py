"""Gives a Celery task class `enqueue`, `enqueue_sync`, `options` and `call`."""

from typing import Any


def add_typed_calls(task_class: type) -> None:
    for name in ("enqueue", "enqueue_sync", "options", "call", "_as_step"):
        setattr(task_class, name, _Method(task_class, name))


class _Method:
    """Applications used these names first, so theirs win, even from a mixin that comes after `Task`."""

    def __init__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, task: Any, cls: type) -> Any:
        try:
            return getattr(super(self._owner, cls if task is None else task), self._name)
        except AttributeError:
            if task is None:  # A class that looks for an attribute of its own must not find this.
                raise
        from shim.interop.typed.calls import TypedCalls

        return getattr(TypedCalls(task), self._name)
