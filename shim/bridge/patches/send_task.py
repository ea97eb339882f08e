"""Makes `send_task` give the result of the job that its call has joined."""

import functools
from collections.abc import Callable
from typing import Any

from shim.interop import once

_TASK_ID = 5
"""Where `task_id` stands among the arguments."""


def following_joins(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def send_task(app: object, /, *args: Any, **options: Any) -> Any:
        send = once.Send(args[_TASK_ID] if len(args) > _TASK_ID else options.get("task_id"))
        token = once.sending.set(send)
        try:
            result = original(app, *args, **options)
        finally:
            once.sending.reset(token)
        if send.joined:
            # The backend has begun to listen for the id that the call was sent with.
            result.backend.remove_pending_result(result)
            result.id = send.joined
        return result

    return send_task
