"""The threads pool."""

from shim.compat.concurrency.base import BasePool

__all__ = ("TaskPool",)


class TaskPool(BasePool):
    task_join_will_block = True
