"""Revokes that name a stamp and no id. They are kept in Redis, where a worker looks up each stamped call."""

import json
from collections.abc import Collection, Mapping

from kombu.utils.functional import maybe_list

from shim.core.interface.queue import MARK_LIFE, Steps, queries, tables
from shim.interop import scopes

_TABLE = "revoked-stamps"
# A lapsed mark is kept this long, because a call that was ready in time may still be in a backlog.
_KEEP_LAPSED = 7 * 86400.0


def marks(stamps: Mapping[str, object]) -> set[str]:
    """One mark for each header and value. A header may have a list of values."""
    return {
        json.dumps([header, value], sort_keys=True, default=str)
        for header, values in stamps.items()
        for value in maybe_list(values) or ()
    }


def revoke(stamps: Mapping[str, object], scope: str = "") -> Steps[None]:
    table = scopes.within(scope, _TABLE)
    now, stored = (yield from queries.now()), (yield from tables.read(table))
    old = (mark for mark, until in stored.items() if float(until) < now - _KEEP_LAPSED)
    yield from tables.delete(table, *old)
    yield from tables.write(table, dict.fromkeys(marks(stamps), str(now + MARK_LIFE)))


def is_any_revoked(call_marks: Collection[str], due: float, scope: str) -> Steps[bool]:
    """A revoke holds for each call that was due before it lapsed, however late a worker reaches the call."""
    lapses = yield from tables.get_many(scopes.within(scope, _TABLE), call_marks)
    return any(until is not None and due <= float(until) for until in lapses)
