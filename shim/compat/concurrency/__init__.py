"""Celery's pools. Each names one of the core's kinds of slot."""

from typing import Any

from shim.compat.table import check_settings
from shim.compat.utils.imports import symbol_by_name

__all__ = ("get_available_pool_names", "get_implementation")

ALIASES = {
    "prefork": "shim.compat.concurrency.prefork:TaskPool",
    "processes": "shim.compat.concurrency.prefork:TaskPool",
    "solo": "shim.compat.concurrency.solo:TaskPool",
    "threads": "shim.compat.concurrency.thread:TaskPool",
    "gevent": "shim.compat.concurrency.gevent:TaskPool",
}


def get_implementation(cls: Any) -> Any:
    """The pool class for a name such as "prefork", or for a path."""
    if isinstance(cls, str):
        cls = cls.strip()
        cls = ALIASES.get(cls.lower(), cls)
    if cls not in ALIASES.values() and not getattr(cls, "slot_class", None):
        check_settings({"worker_pool": cls})
    return symbol_by_name(cls)


def get_available_pool_names() -> tuple[str, ...]:
    return tuple(ALIASES)
