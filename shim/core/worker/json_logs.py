"""`--log-format json`: what a worker logs or prints becomes one JSON object a line."""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from types import TracebackType
from typing import Any, TextIO

from shim.core import logs
from shim.core.api.context import CURRENT
from shim.core.model.masking import mask

# Celery's `data` repeats the message's parts, among them a call's arguments.
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime", "data", "task_id", "task_name"}
_DEEPEST = 8
_MOST_HELD = 2**16

_worker: str | None = None


def turn_on() -> None:
    """From now on, what is printed is JSON too. `format_handlers` does the same for what is logged."""
    if not logs.is_json():
        logs.as_json = lambda text: _encode(_entry(time.time(), "INFO", "shim", text.strip()))
        sys.stdout, sys.stderr = _Printed(sys.stdout, "stdout"), _Printed(sys.stderr, "stderr")
        if sys.excepthook is sys.__excepthook__:
            sys.excepthook = _report_uncaught


def name_worker(name: str) -> None:
    global _worker
    _worker = name


def leave_prints_alone() -> None:
    sys.stdout, sys.stderr = _beneath(sys.stdout), _beneath(sys.stderr)


def format_handlers(layouts: Collection[type] = (), files: Iterable[str] = ()) -> None:
    """Make JSON of what goes to the standard streams and to `files`. Other handlers stay as they are.

    `layouts` are the formatters that only lay a line out. Any other may hide secrets, so it still runs.
    """
    paths = {os.path.abspath(path) for path in files}
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    for handler in {each for logger in loggers for each in getattr(logger, "handlers", ())}:
        if isinstance(handler, logging.FileHandler):
            is_ours = handler.baseFilename in paths
        elif is_ours := isinstance(handler, logging.StreamHandler) and _is_standard(handler.stream):
            with suppress(AttributeError):  # It looks its stream up for each record.
                handler.setStream(_beneath(handler.stream))
        if is_ours and not isinstance(own := handler.formatter, JsonFormatter):
            is_layout = own is None or type(own) in (logging.Formatter, *layouts)
            handler.setFormatter(JsonFormatter(None if is_layout else own))


def _is_standard(stream: object) -> bool:
    return isinstance(stream, _Printed) or stream in (sys.__stdout__, sys.__stderr__)


def _beneath(stream: TextIO) -> TextIO:
    return stream.stream if isinstance(stream, _Printed) else stream


class JsonFormatter(logging.Formatter):
    def __init__(self, own: logging.Formatter | None = None) -> None:
        super().__init__()
        self._own = own

    def format(self, record: logging.LogRecord) -> str:
        message = self._own.format(record) if self._own else record.getMessage()
        entry = _entry(record.created, record.levelname, record.name, message)
        if not self._own:
            if record.exc_info and record.exc_info[0]:
                entry["traceback"] = _masked(record.exc_text or self.formatException(record.exc_info))
            elif record.exc_text:
                entry["traceback"] = _masked(record.exc_text)
            if record.stack_info:
                entry["stack"] = _masked(record.stack_info)
            extra = {name: value for name, value in vars(record).items() if name not in _NOT_EXTRA}
            entry |= {name: value for name, value in _plain(extra).items() if name not in entry}
        return _encode(entry)


def _entry(at: float, level: str, logger: str, message: str) -> dict[str, object]:
    entry: dict[str, object] = {
        "time": datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds"),
        "level": level,
        "logger": logger,
        "message": _masked(message),
        "worker": _worker,
        "pid": os.getpid(),
    }
    if job := CURRENT.get():
        entry |= {"job_id": job.id, "task": job.name, "queue": job.queue, "attempt": job.attempt}
    return entry


class _Line(str):
    """Text that is JSON already, which `_Printed` passes on."""

    def __add__(self, other: str) -> "_Line":
        return _Line(str.__add__(self, other))


def _encode(entry: dict[str, object]) -> str:
    return _Line(json.dumps(entry))


def _masked(text: str) -> str:
    return job.mask(text) if (job := CURRENT.get()) else mask(text)


def _plain(value: object, depth: int = 0) -> Any:
    """Any value as JSON's, masked."""
    if value is None or isinstance(value, bool):
        return value
    if depth < _DEEPEST and isinstance(value, dict):
        return {_masked(str(key)): _plain(item, depth + 1) for key, item in value.items()}
    if depth < _DEEPEST and isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    try:
        text = str(value)
    except Exception:
        text = f"<{type(value).__name__}>"
    is_number = isinstance(value, int | float) and text not in ("nan", "inf", "-inf")
    return value if (masked := _masked(text)) == text and is_number else masked


class _Printed:
    """Stands in for a standard stream. Each thread's text is held until it ends a line."""

    def __init__(self, stream: TextIO, name: str) -> None:
        self.stream = stream
        self._name = name
        self._unfinished: dict[int, str] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        self.stream.write(text[:0])  # Libraries try bytes, to learn what kind of stream this is.
        if isinstance(text, _Line):
            return self.stream.write(text)
        held = self._unfinished.pop(threading.get_ident(), "") + text
        if held.endswith("\n") or len(held) > _MOST_HELD:
            self._emit(held)
        else:
            self._unfinished[threading.get_ident()] = held
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        self._emit(self._unfinished.pop(threading.get_ident(), ""))
        self.stream.flush()

    def _emit(self, text: str) -> None:
        if text.strip():
            level = "INFO" if self._name == "stdout" else "WARNING"
            self.stream.write(_encode(_entry(time.time(), level, self._name, text.rstrip("\n"))) + "\n")
            self.stream.flush()


def _report_uncaught(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    record = logging.LogRecord("shim", logging.CRITICAL, "", 0, "%r", (error,), (kind, error, trace))
    if stream := sys.__stderr__:
        stream.write(JsonFormatter().format(record) + "\n")
        stream.flush()
