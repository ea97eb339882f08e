"""Celery's pools. Each names one of the core's kinds of slot."""

import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from shim.compat.utils.imports import symbol_by_name
from shim.interop.support import check_settings

if TYPE_CHECKING:
    from shim.interop.worker.pools import BasePool

__all__ = ("get_available_pool_names", "get_implementation")

ALIASES = {
    "prefork": "shim.compat.concurrency.prefork:TaskPool",
    "processes": "shim.compat.concurrency.prefork:TaskPool",
    "solo": "shim.compat.concurrency.solo:TaskPool",
    "threads": "shim.compat.concurrency.thread:TaskPool",
    "gevent": "shim.compat.concurrency.gevent:TaskPool",
    "asyncio": "shim.interop.worker.pools:AsyncioPool",
}


def get_implementation(cls: type | str) -> "type[BasePool]":
    """The pool class for a name such as "prefork", or for a path."""
    if isinstance(cls, str):
        cls = cls.strip()
        cls = ALIASES.get(cls.lower(), cls)
    if cls not in ALIASES.values() and not getattr(cls, "slot_class", None):
        check_settings({"worker_pool": cls})
    found: type[BasePool] = symbol_by_name(cls)
    return found


def get_available_pool_names() -> tuple[str, ...]:
    return tuple(ALIASES)


def maybe_patch_concurrency(
    argv: Sequence[str] | None = None,
    short_opts: Sequence[str] | None = None,
    long_opts: Sequence[str] | None = None,
    patches: Mapping[str, Callable[[], object]] | None = None,
) -> None:
    """Patch the standard library now, if the command line chooses a pool that needs it."""
    flags = {*(short_opts or ["-P"]), *(long_opts or ["--pool"])}
    words = [part for word in argv or sys.argv for part in str(word).split("=", 1)]
    pool = next((value for flag, value in pairwise(words) if flag in flags), "")
    if patches:
        patches.get(pool, lambda: None)()
    elif pool in ("gevent", "eventlet"):
        get_implementation(pool).prepare()
