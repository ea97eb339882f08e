"""The base class of tasks in a Django project."""

from functools import partial
from typing import Any, ParamSpec, TypeVar

from django.db import transaction

from shim.compat.app.task import Task

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class DjangoTask(Task[P, R]):
    def delay_on_commit(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Call `delay` once the current transaction commits, and never if it rolls back."""
        transaction.on_commit(partial(self.delay, *args, **kwargs))

    def apply_async_on_commit(self, *args: Any, **kwargs: Any) -> None:
        transaction.on_commit(partial(self.apply_async, *args, **kwargs))
