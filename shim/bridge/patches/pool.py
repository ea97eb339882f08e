"""Lets Celery's options and settings name the asyncio pool, which only shim's workers have."""

from celery import concurrency
from celery.concurrency import thread


class TaskPool(thread.TaskPool):  # type: ignore[misc]
    """Like Celery's own pool classes, it only names the one that runs in its place."""


def add_alias() -> None:
    concurrency.ALIASES["asyncio"] = f"{__name__}:TaskPool"
