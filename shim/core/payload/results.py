"""A native result: one letter for how the job ended, then its packed value or failure."""

import traceback
from collections.abc import Callable
from typing import Any

from shim.core.errors import JobAborted, JobFailed, PayloadError
from shim.core.model.effects import check_size
from shim.core.payload import codec

SUCCEEDED, FAILED, ABORTED = b"s", b"f", b"a"

_LONGEST_TEXT = 64 * 1024
_NOTHING = SUCCEEDED + codec.pack(None)  # Most tasks return this.


def success(value: object) -> bytes:
    if value is None:
        return _NOTHING
    try:
        packed = codec.pack(value)
    except PayloadError as error:
        raise PayloadError(f"The result cannot be sent: {error}.") from None
    return SUCCEEDED + check_size(packed, "The result")


def failure(type: str, message: str, trace: str = "") -> bytes:
    return FAILED + codec.pack([type, message[:_LONGEST_TEXT], trace[-_LONGEST_TEXT:]])


def failure_from(error: BaseException) -> bytes:
    report = traceback.TracebackException.from_exception(error)
    return failure(type(error).__name__, str(report), "".join(report.format()))


def masked(result: bytes, mask: Callable[[str], str]) -> bytes:
    """A failure whose message and traceback have been through `mask`."""
    type, message, trace = codec.unpack(result[1:])
    return result[:1] + codec.pack([type, mask(message), mask(trace)])


def abortion() -> bytes:
    return ABORTED + codec.pack(["JobAborted", "The job was aborted.", ""])


def error_of(job_id: str, result: bytes) -> JobFailed:
    match codec.unpack(result[1:]):
        case [str(type), str(message), str(trace)]:
            return (JobAborted if result[:1] == ABORTED else JobFailed)(job_id, type, message, trace)
    raise PayloadError(f"The stored result of job {job_id} is corrupt.")


def value_of(job_id: str, result: bytes) -> Any:
    if result[:1] != SUCCEEDED:
        raise error_of(job_id, result)
    return codec.unpack(result[1:])
