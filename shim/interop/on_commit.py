"""Where `delay_on_commit` goes once Django's outbox is installed. Either of the two may load first."""

from collections.abc import Callable
from typing import Any

Handler = Callable[[Any, Callable[[], object]], None]
"""It is given a Celery app, and the send that is to wait for the commit."""

handler: Handler | None = None
_waiting: list[Callable[[], object]] = []


def divert_to(new: Handler) -> None:
    global handler
    handler = new
    while _waiting:
        _waiting.pop()()


def when_diverted(callback: Callable[[], object]) -> None:
    if handler:
        callback()
    else:
        _waiting.append(callback)
