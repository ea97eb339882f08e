"""The worker's process, as the operating system sees it."""

import os

RUNNING, STOPPED, DEAD = "running", "stopped", "dead"


def state_of(pid: int) -> str:
    """A process that exists counts as running wherever the system will say no more."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return DEAD
    except PermissionError:  # The worker has changed its user.
        pass
    try:
        letter = _from_proc(pid) if os.path.exists("/proc/self/stat") else _from_ps(pid)
    except OSError:
        return RUNNING
    return {b"Z": DEAD, b"X": DEAD, b"T": STOPPED}.get(letter, RUNNING)


def end_descendants(pid: int, session: int) -> None:
    """End what a dead worker and its children have started."""
    import runpy

    # It is loaded by its path, since its package would bring in all of shim.
    path = os.path.join(os.path.dirname(os.path.dirname(__file__)), "os", "descendants.py")
    runpy.run_path(path)["end_of_worker"](pid, session)


def _from_proc(pid: int) -> bytes:
    if os.readlink("/proc/self") != str(os.getpid()):
        return b""  # This /proc shows another pid namespace.
    with open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
    letter, threads = fields[0], int(fields[17])
    # The main thread shows as a zombie while the others still run.
    return b"" if letter == b"Z" and threads > 1 else letter


def _from_ps(pid: int) -> bytes:
    import subprocess

    return subprocess.run(["/bin/ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout.strip()[:1]
