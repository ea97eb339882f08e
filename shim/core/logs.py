"""The logger of a worker's own messages. A program that embeds the worker may choose its name."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.LoggerAdapter(logging.getLogger("shim.worker"))


@contextmanager
def logging_under(name: str) -> Iterator[None]:
    earlier, log.logger = log.logger, logging.getLogger(name)
    try:
        yield
    finally:
        log.logger = earlier


as_json: Callable[[str], str] | None = None
"""Set while the log's format is JSON."""


def is_json() -> bool:
    return as_json is not None


def line(text: str) -> str:
    """A message that bypasses `logging`, in the log's format. It takes no lock."""
    return as_json(text) if as_json else text
