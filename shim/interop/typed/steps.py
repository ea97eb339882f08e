"""A Celery task's call as a step of a typed workflow."""

from collections.abc import Iterator, Mapping
from typing import Any

from shim.core.interface.queue import Call, Gather, Guest, Step
from shim.interop.typed.protocols import SendableTask


class CeleryStep(Call[Any]):
    __slots__ = ("after", "args", "kwargs", "options", "task")

    def __init__(
        self,
        guest: Guest,
        task: SendableTask,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        options: Mapping[str, Any],
        after: Call[Any] | None,
    ) -> None:
        self.guest, self.task, self.after = guest, task, after
        self.args, self.kwargs, self.options = args, kwargs, options

    def __repr__(self) -> str:
        return f"<Call {self.task.name}>"


def is_native(call: Call[Any]) -> bool:
    return all(isinstance(step, Step) for step in _steps(call))


def is_by_name(call: Call[Any]) -> bool:
    """Whether a step's task is known only by its name."""
    return any(isinstance(step, Step) and step.task.function is None for step in _steps(call))


def _steps(last: Call[Any]) -> Iterator[Call[Any]]:
    pending = [last]
    while pending:
        call = pending.pop()
        if isinstance(call, Gather):
            pending += call.members
        else:
            yield call
            if isinstance(call, Step | CeleryStep) and call.after:
                pending.append(call.after)


def unroll(last: Call[Any]) -> tuple[Gather | None, list[Step | CeleryStep]]:
    """The gather that a call starts with, if any, and the steps that follow in order."""
    steps: list[Step | CeleryStep] = []
    call: Call[Any] | None = last
    while isinstance(call, Step | CeleryStep):
        steps.append(call)
        call = call.after
    assert call is None or isinstance(call, Gather)
    return call, steps[::-1]
