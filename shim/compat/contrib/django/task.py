"""The base class of tasks in a Django project."""

from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec, TypeVar

from django.db import transaction

from shim.compat.app.task import Task
from shim.interop import on_commit

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class DjangoTask(Task[P, R]):
    def delay_on_commit(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Call `delay` once the current transaction commits, and never if it rolls back."""
        _on_commit(self, partial(self.delay, *args, **kwargs))

    def apply_async_on_commit(self, *args: Any, **kwargs: Any) -> None:
        _on_commit(self, partial(self.apply_async, *args, **kwargs))


def _on_commit(task: Task[..., Any], send: Callable[[], object]) -> None:
    if on_commit.handler:
        on_commit.handler(task.app, send)
    else:
        transaction.on_commit(send)
