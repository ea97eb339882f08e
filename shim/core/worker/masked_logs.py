"""Masks what a worker logs of a job: passwords in URLs, and the arguments that its sender hid."""

import logging
import traceback
from contextlib import suppress

from shim.core.api.context import CURRENT
from shim.core.model.masking import mask

# Celery's log lines take a dictionary. These fields of it quote what the task's code said.
_QUOTING = ("exc", "traceback", "return_value")
_CALL = ("args", "kwargs")


def mask_logs_of(*loggers: str) -> None:
    for name in loggers:
        logging.getLogger(name).addFilter(_mask_record)


def _mask_record(record: logging.LogRecord) -> bool:
    attempt = CURRENT.get()
    if attempt is None:
        return True
    if isinstance(fields := record.args, dict):
        # The record's `data` is the same dictionary.
        for names, masker in ((_QUOTING, attempt.mask), (_CALL, mask)):
            for name in names:
                if isinstance(text := fields.get(name), str) and text != "None":
                    fields[name] = masker(text)
    elif record.levelno > logging.INFO:
        with suppress(Exception):  # An error's `repr` may raise, which is for the handler to report.
            if (masked := attempt.mask(line := record.getMessage())) != line:
                record.msg, record.args = masked, ()
    if record.exc_info and record.exc_info[0]:
        trace = "".join(traceback.format_exception(*record.exc_info)).rstrip()
        if (masked := attempt.mask(trace)) != trace:
            # A handler that was given the exception would format it anew.
            record.exc_info, record.exc_text = None, masked
    return True
