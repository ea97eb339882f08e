"""This run's instructions, and the file to which each of its processes appends events."""

import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from json import dumps, load

from .cases import Case, pair

_FOLDER = os.environ["SHIM_PARITY"]
# A test may start tests of its own. They are part of that test, and are not reported.
NESTED = "SHIM_PARITY_NESTED"
# Each library's first import loads this module. Under the other library's name it keeps its own `__name__`.
MARKERS = {"celery": "celery.local", "shim": "shim.compat._mode.select"}

with open(os.path.join(_FOLDER, "instructions.json"), encoding="utf-8") as _file:
    _instructions = load(_file)
SIDE: str = _instructions["side"]
SEED: int = _instructions["seed"]
WATCH_TASKS: bool = _instructions["watch_tasks"]

# These are bound now, since a test may replace the file system or `os` itself.
_open = partial(os.open, os.path.join(_FOLDER, "journal"), os.O_WRONLY | os.O_APPEND)
_write, _close, _pid = partial(os.write), partial(os.close), partial(os.getpid)
_noted: set[tuple[str, str]] = set()


def write(event: str, **fields: object) -> None:
    """One write for each event keeps processes apart, and a crash loses nothing."""
    with suppress(FileNotFoundError):  # A process that a test started may outlive the run.
        file = _open()
        try:
            _write(file, dumps({"event": event, "pid": _pid(), **fields}).encode() + b"\n")
        finally:
            _close(file)


def note(event: str, name: str) -> None:
    """Write a fact, unless this process has already."""
    if (event, name) not in _noted:
        _noted.add((event, name))
        write(event, name=name)


def note_libraries() -> None:
    for library, marker in MARKERS.items():
        if getattr(sys.modules.get(marker), "__name__", None) == marker:
            note("library", library)


def note_error(name: str, message: str, test: Callable[..., object] | None = None) -> None:
    """The test's source helps to tell which known difference it has met."""
    source = ""
    with suppress(Exception):  # The test may have no file, or its mocks may still be in place.
        source = inspect.getsource(test) if test else ""
    write("error", name=name, message=message[:4000], source=source[:20_000])


def choose(cases: list[Case]) -> set[Case]:
    """The cases that this run is for."""
    chosen = set(cases)
    if _instructions["only"] is not None:
        chosen = set(pair([Case(*case) for case in _instructions["only"]], cases).values())
    return chosen - set(pair([Case(*case) for case in _instructions["skip"]], cases).values())
