"""`worker --reload`: runs the worker as a child, and starts it again when the project's code changes."""

import contextlib
import importlib.util
import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from shim.core.errors import ConfigError
from shim.core.interface.pools import fork
from shim.launch import command_line

_GRACE = 5.0
# A worker that is stuck does not keep to its grace.
_KILL_AFTER = 10.0
_USAGE_ERROR = 2


def run(app_path: str | None, grace: float | None, detach: bool = False) -> int:
    """Returns the exit code, once it is told to stop or the worker has ended of its own accord."""
    if detach:
        raise ConfigError("--reload is for development in a terminal, so it does not go with --detach.")
    if "--reload" not in (command := command_line()):
        raise ConfigError(
            "--reload runs this program again without that flag, so give it on the command line."
        )
    try:
        import watchfiles
    except ModuleNotFoundError:
        raise ConfigError("--reload needs watchfiles. Install shim's `reload` extra.") from None

    own_grace = [f"--grace={_GRACE:g}"] if grace is None else []
    command = [new for word in command for new in (own_grace if word == "--reload" else [word])]
    folders = _folders(app_path)
    # A virtual environment in the project's folder may have any name.
    libraries = [sys.prefix + os.sep] if not any(each.is_relative_to(sys.prefix) for each in folders) else []
    worker = _Worker(command, (_GRACE if grace is None else grace) + _KILL_AFTER)
    for number in fork.STOPS:
        signal.signal(number, worker.pass_on)
    # The worker starts after the first timeout, so that no change falls between its imports and the watch.
    for changes in watchfiles.watch(
        *folders,
        watch_filter=watchfiles.PythonFilter(ignore_paths=libraries),
        rust_timeout=200,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        if changes and not worker.is_stopping:
            paths = sorted({path for _, path in changes})
            _say(f"{os.path.relpath(paths[0])} has changed. Restarting the worker")
            worker.end()
            _drop_bytecode(paths)
        if (code := worker.look()) is not None:
            return code
    return 0


class _Worker:
    def __init__(self, command: list[str], patience: float) -> None:
        self.is_stopping = False
        self._command = command
        self._patience = patience
        self._process: subprocess.Popen[bytes] | None = None
        self._has_failed = False

    def look(self) -> int | None:
        """Start the worker if it is time to. Returns an exit code once there is nothing left to do."""
        if not self._process:
            if self.is_stopping:
                return 0
            self._start()
            return None
        if (code := self._process.poll()) is None:
            return None
        if self.is_stopping or code in (0, _USAGE_ERROR):
            return 0 if self._has_failed else code if code >= 0 else 128 - code
        if not self._has_failed:
            self._has_failed = True
            _say(f"The worker ended with {fork.describe_exit(code)}. It starts again at the next change")
        return None

    def _start(self) -> None:
        """It has a session of its own, so that Ctrl-C reaches it once. It cannot outlive this process."""
        theirs, self._line = fork.new()
        self._process = subprocess.Popen(self._command, pass_fds=[theirs], start_new_session=True)
        self._has_failed = False
        fork.hold(theirs, self._process.pid)
        os.close(theirs)

    def pass_on(self, number: int, _: object) -> None:
        self.is_stopping = True
        if self._process:
            self._process.send_signal(number)

    def end(self) -> None:
        if self._process:
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(self._patience)
            self._process.kill()
            self._process.wait()
            fork.cut(self._line)
            self._process = None


def _folders(app_path: str | None) -> set[Path]:
    """The current folder, and the app's package if that is elsewhere. Nothing is imported."""
    package = (app_path or "").strip().partition(":")[0].partition(".")[0]
    spec = importlib.util.find_spec(package) if package.isidentifier() and package != "shim" else None
    places = spec and (spec.submodule_search_locations or [os.path.dirname(spec.origin or "")])
    found = (Path(place).resolve() for place in places or ())
    return {Path.cwd(), *(each for each in found if not each.is_relative_to(Path.cwd()))}


def _drop_bytecode(paths: Iterable[str]) -> None:
    """Python trusts its cache if an edit in the same second has kept the file's size."""
    for path in paths:
        with contextlib.suppress(OSError):
            os.remove(importlib.util.cache_from_source(path))


def _say(text: str) -> None:
    print(f"shim: {text}", file=sys.stderr, flush=True)
