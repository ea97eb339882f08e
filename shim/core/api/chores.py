"""Work that every worker does beside its jobs, and that may block on another server."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from shim.core.api.app import App


class Chore(NamedTuple):
    name: str
    run: Callable[[threading.Event], object]
    """It goes on until the event is set, and may be killed at any point."""
    run_once: Callable[[], object]
    """A burst worker calls this instead, before it takes a job."""


FINDERS: list[Callable[["App"], Chore | None]] = []
"""Each gives an app's chore, if it has one. A worker keeps asking from its own loop, so none may block."""
