"""The calls to CPython that have no public form. `multiprocessing` and event loops make the same ones."""

import asyncio
import atexit
from typing import NamedTuple

forget_exit_hooks = atexit._clear
run_exit_hooks = atexit._run_exitfuncs
running_loop = asyncio._get_running_loop


def run_after_fork_hooks() -> None:
    """Run what libraries gave to `multiprocessing.util.register_after_fork`."""
    import multiprocessing.util

    multiprocessing.util._run_after_forkers()  # type: ignore[attr-defined]


class LoopState(NamedTuple):
    """What asyncio keeps for each thread, and each greenlet needs for itself."""

    loop: asyncio.AbstractEventLoop | None = None
    task: "asyncio.Task[object] | None" = None


def swap_running(new: LoopState) -> LoopState:
    """Make these the thread's running loop and task, and give the old ones."""
    loop = running_loop()
    task = asyncio.current_task(loop) if loop else None
    if loop and task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(new.loop)
    if new.loop and new.task:
        asyncio._enter_task(new.loop, new.task)
    return LoopState(loop, task)
