"""Whether the caller is inside an event loop."""

import asyncio


def is_loop_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
