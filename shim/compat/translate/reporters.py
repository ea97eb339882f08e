"""Lets error reporters send what they hold before a child exits."""

import sys
from types import SimpleNamespace


def flush_error_reporters() -> None:
    """They wrap billiard's work loop, and flush when a child leaves it. So it is run, for no jobs."""
    pool = sys.modules.get("billiard.pool")
    if pool and pool.Worker.workloop.__code__.co_filename != pool.__file__:
        idle = dict.fromkeys(("inqW_fd", "synqW_fd", "max_memory_per_child", "wait_for_job", "wait_for_syn"))
        child = pool.Worker.__new__(pool.Worker)
        vars(child).update(idle, maxtasks=0, outq=SimpleNamespace(put=None), on_ready_counter=None)
        child.workloop()
