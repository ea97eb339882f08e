"""The arguments and filters that several commands share."""

import argparse
from collections.abc import Sequence

from shim import ConfigError
from shim.contrib.monitor import labels
from shim.contrib.monitor.search import Filter
from shim.contrib.monitor.subject import Subject
from shim.core.interface.queue import queries


def parser_for(command: str, description: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(f"shim -A APP {command}", description=description, allow_abbrev=False)


def parse_with_pattern(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """Extra arguments are most likely the files that an unquoted glob matched."""
    options, extra = parser.parse_known_args(argv)
    if extra:
        parser.error(f"unexpected {' '.join(extra)}. Quote a pattern, so that the shell leaves it alone")
    return options


def duration(text: str) -> float:
    try:
        return labels.seconds_in(text)
    except ConfigError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def whole_number(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def given_text(text: str) -> str:
    """An unset shell variable must not widen a filter to everything."""
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text.strip()


def valid_text(text: str) -> str:
    """An id or a queue's name goes to Redis as UTF-8, and a shell can pass any bytes."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not UTF-8") from None
    return text.strip()


def add_filters(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--task",
        "--name",
        type=given_text,
        help="a task's name or its end, or a quoted glob such as 'billing.*'",
    )
    add("-Q", "--queue", type=lambda text: given_text(valid_text(text)))
    add("--error", type=given_text, metavar="TYPE", help="the exception's class, such as TimeoutError")
    add(
        "--match", type=given_text, metavar="TEXT", help="part of the id, name, arguments, error or traceback"
    )
    add("--since", type=duration, metavar="AGE", help="such as 90s, 15m, 2h or 7d")
    add("--limit", type=whole_number, help="at most so many; 0 for all")
    add("--json", action="store_true", help="print JSON")


def filter_of(subject: Subject, options: argparse.Namespace, state: str, ids: Sequence[str] = ()) -> Filter:
    since = 0.0 if options.since is None else subject.native.store.run(queries.now()) - options.since
    task, queue, text = options.task or "", options.queue or "", options.match or ""
    is_exact = bool(subject.celery) and task in subject.celery.tasks
    return Filter(state, task, queue, text, ids, since, error=options.error or "", is_exact=is_exact)
