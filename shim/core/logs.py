"""The logger of a worker's own messages. A program that embeds the worker may choose its name."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.LoggerAdapter(logging.getLogger("shim.worker"))


@contextmanager
def logging_under(name: str) -> Iterator[None]:
    earlier, log.logger = log.logger, logging.getLogger(name)
    try:
        yield
    finally:
        log.logger = earlier
