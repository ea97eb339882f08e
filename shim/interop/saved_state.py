"""Takes a call's saved state along to its retry, which is a new delivery."""

from collections.abc import Mapping

from shim.core.interface.queue import CURRENT

RESUMES = "shim_resumes"
"""The option of a retry, and so the property of its message, that says that it starts with a state."""


def options_of_retry(task_id: object) -> dict[str, bool]:
    return {} if _state_of(task_id) is None else {RESUMES: True}


def inherited(task_id: object, options: Mapping[str, object]) -> bytes | None:
    """The state that a call starts with, if the running job is sending it with these options."""
    return _state_of(task_id) if RESUMES in options else None


def _state_of(task_id: object) -> bytes | None:
    running = CURRENT.get()
    return running.packed_state if running and running.id == task_id else None
