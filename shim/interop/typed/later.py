"""Typed calls and signatures for the outbox, which gives a `Job` for either."""

from typing import Any

from shim.core.errors import ConfigError
from shim.core.interface.queue import Call, Effect, Job
from shim.interop import gateway
from shim.interop.held import Note
from shim.interop.typed.guest import CeleryGuest
from shim.interop.typed.job import CeleryJob
from shim.interop.typed.protocols import SendingApp
from shim.interop.typed.sent import Sent, Shape


def prepare(guest: CeleryGuest, call: Any) -> tuple[Job[Any], list[Effect], list[Note]]:
    with gateway.holding(guest.app) as held:
        job = send(guest, call)
    return job, *held


def send(guest: CeleryGuest, call: Any) -> Job[Any]:
    if isinstance(call, Call):
        return guest.send_sync(call)
    result = call.apply_async()
    if getattr(result, "id", None) is None:
        raise ConfigError(f"The apply_async of {call['task']} gave no result, so there is no job to follow.")
    steps: dict[str, Sent] = {}
    return CeleryJob(guest.app, _shape(guest.app, result, steps), list(steps.values()))


def _shape(app: SendingApp, last: Any, steps: dict[str, Sent]) -> Shape:
    """`steps` gains each call after those that it waits for."""
    line = [last]
    while (parent := getattr(line[-1], "parent", None)) is not None and parent.id not in steps:
        line.append(parent)
    for result in reversed(line):
        shape: Shape
        if hasattr(result, "results"):
            shape = [_shape(app, member, steps) for member in result.results]
        else:
            shape = steps[result.id] = Sent(result.id, app)
            shape.follow(result)
    return shape
