"""Starts one of the keeper's programs, from the worker."""

import contextlib
import fcntl
import os
import posix
import signal
import sys

_PROGRAM = os.path.join(os.path.dirname(__file__), "__main__.py")


class Descriptor:
    """One that a task may close. Its number may then stand for another file, which must be left alone."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._file = os.fstat(number)

    def is_intact(self) -> bool:
        try:
            return os.path.samestat(self._file, os.fstat(self.number))
        except OSError:
            return False

    def close(self) -> None:
        if self.is_intact():
            posix.close(self.number)


def has_interpreter() -> bool:
    return bool(sys.executable) and not getattr(sys, "frozen", False)


def spawn(descriptors: dict[int, int], *arguments: str) -> None:
    """Unlike a fork, this runs none of the application's hooks and keeps none of its memory.

    `descriptors` maps each of the program's numbers to one of this process.
    """
    # Each copy is above the numbers that the program gets, so that no move overwrites another's source.
    copies = {to: fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 10) for to, each in descriptors.items()}
    try:
        # gevent replaces the functions of `os` with ones that work only on the main thread.
        launcher = posix.posix_spawn(
            sys.executable,
            [sys.executable, "-I", "-S", _PROGRAM, *arguments, str(os.getpid())],
            os.environ,
            file_actions=[
                *((os.POSIX_SPAWN_DUP2, copy, to) for to, copy in copies.items()),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            ],
            # systemd sends its stop signal to every process, and the lease must outlast a warm shutdown.
            setsigmask=signal.valid_signals(),
        )
    finally:
        for copy in copies.values():
            posix.close(copy)
    with contextlib.suppress(ChildProcessError):  # The application may collect children too.
        posix.waitpid(launcher, 0)
