import asyncio
import inspect
import time


def wait_until(condition, timeout=60, message=None):
    """Return the condition's first true value. The timeout is generous: it only bounds a failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, _gave_up(condition, message)
        time.sleep(0.02)
    return value


async def eventually(condition, timeout=60, message=None):
    """`wait_until` for async tests. The condition may return an awaitable."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, _gave_up(condition, message)
        await asyncio.sleep(0.02)


def _gave_up(condition, message):
    return (message() if callable(message) else message) or f"gave up waiting for {condition}"
