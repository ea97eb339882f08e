"""Handles on the outcome of a task, or of many."""

from shim.compat.result.base import (
    ResultBase,
    allow_join_result,
    assert_will_not_block,
    denied_join_result,
    result_from_tuple,
)
from shim.compat.result.eager import EagerResult
from shim.compat.result.group import GroupResult
from shim.compat.result.sets import ResultSet
from shim.compat.result.single import AsyncResult

__all__ = [
    "AsyncResult",
    "EagerResult",
    "GroupResult",
    "ResultBase",
    "ResultSet",
    "allow_join_result",
    "assert_will_not_block",
    "denied_join_result",
    "result_from_tuple",
]
