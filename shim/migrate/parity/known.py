"""Links a failed test to the documented difference that it may have met."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from shim.migrate.parity.results import Error

DIFFERENCES = "docs/differences.md"
VERSIONS = "migration_guide/celery-versions.md"
# A test's source counts as a clue only if it met other behaviour than it expected, and not a missing name.
_UNEXPECTED = r"\A(?!\s*(AttributeError|ImportError|ModuleNotFoundError|NameError|TypeError))\s*\S"


class Known(NamedTuple):
    page: str
    case: str
    """How the row on that page begins."""


class _Clue(NamedTuple):
    known: Known
    message: str
    """This pattern must be in an error."""
    context: str
    """This one must be in an error or in the test's source."""


def _clue(case: str, message: str = _UNEXPECTED, context: str = "", page: str = DIFFERENCES) -> _Clue:
    return _Clue(Known(page, case), message, context)


# The first match wins, so errors that have one cause come before guesses from the test's source.
CLUES = (
    _clue("A second task under a taken name", r"DuplicateTaskError|AlreadyRegistered"),
    _clue("An `async def` task", r"coroutine"),
    _clue("Old upper-case and current setting names in one source", r"Cannot mix new"),
    _clue("`get(on_message=)` on a backend that polls", r"ImproperlyConfigured", r"on_message"),
    _clue("A `rediss://` result backend without `ssl_cert_reqs`", r"ValueError", r"rediss://"),
    _clue("A chord without a result backend", r"NotImplementedError", r"\bchord\b"),
    _clue("`state` or `ready()` with no result backend", r"_get_task_meta_for|No result backend"),
    _clue("`state` or `ready()` with no result backend", r"AttributeError", r"\.(state|status|ready\(\))"),
    _clue("An exchange and routing key that lead to no queue", r"ConfigError", r"routing.key"),
    _clue("A pickled database row", r"pickle", r"result_accept_content"),
    _clue("`result_extended`, and arguments", r"EncodeError", r"result_extended"),
    _clue("A `soft_time_limit` above the `time_limit`", r"ValueError.*soft_time_limit", page=VERSIONS),
    _clue("`get(timeout=0)` on Redis", r"TimeoutError", r"timeout=0\b(?!\.)", page=VERSIONS),
    _clue("A name that the worker does not know", context=r"NotRegistered"),
    _clue("A stored `SystemExit` or `KeyboardInterrupt`", r"SystemExit|KeyboardInterrupt", r"\.get\("),
    _clue("What unwinds a task on `revoke(terminate=True)`", context=r"terminate=True"),
    _clue('`update_state(state="FAILURE")`', context=r"update_state\(.*FAILURE"),
    _clue("`Reject(requeue=True)` without `acks_late`", context=r"Reject\(.*requeue=True"),
    _clue("`Reject` without `requeue`", context=r"\bReject\b", page=VERSIONS),
    _clue(
        "Arguments hidden by `argsrepr` or `kwargsrepr`",
        context=r"(?s)^(?=.*argsrepr)(?=.*(?i:retr[iy]|inspect))",
    ),
    _clue("A content type outside `accept_content`", context=r"ContentDisallowed"),
    _clue("`Manager.ensure_not_for_a_while`", context=r"ensure_not_for_a_while"),
    _clue("`get(on_message=)` and states stored before the call", context=r"on_message="),
    _clue("`inspect reserved` while every slot is busy", context=r"\.reserved\("),
    _clue("`request.chord`", context=r"request\.chord\b"),
    _clue("`current_app` in another thread", context=r"(?s)^(?=.*current_app)(?=.*Thread)"),
    _clue("A setting given as text", context=r"(?s)^(?=.*(conf|CELERY_))(?=.*(?i:[\"']false[\"']))"),
    _clue("A setting given as text", r"\b(\d+) [!=]= '\1'|'(\d+)' [!=]= \2\b", r"\bconf\b"),
    _clue("`task_id` given to an eager chain", context=r"(?s)^(?=.*(\bchain\b|\) \| ))(?=.*\btask_id=)"),
    _clue("`clone(args)` of a chain or group", context=r"(?s)^(?=.*\b(chain|group)\b)(?=.*\.clone\([^)])"),
    _clue("`chord \\| chord`", context=r"chord\(.*\|\s*chord\("),
    _clue("`chunks` as a step of a chain", context=r"\.chunks\(.*\||\|.*\.chunks\(|chain\(.*\.chunks\("),
    _clue("An empty chain as a chord's body", context=r"\bchain\(\)"),
    _clue("An empty group as a step", context=r"\bgroup\((\[\])?\)", page=VERSIONS),
    _clue("Stamps on a replacement", context=r"\.stamp\("),
    _clue(
        "The `priority` of a group or chord inside a chain", context=r"(?s)^(?=.*(group|chord)\().*priority"
    ),
    _clue("A task whose process dies", context=r"WorkerLostError"),
    _clue("A time limit in the threads pool", context=r"(?s)^(?=.*time_limit)(?=.*threads)"),
    _clue("A revoked or expired step of a chain", context=r"(?s)^(?=.*\bchain\b)(?=.*(revoke|expires))"),
)


def known_difference(errors: Sequence[Error]) -> Known | None:
    messages = "\n".join(error.message for error in errors)
    # shim's own refusals name their page.
    if page := re.search(r"(?:See|names in) ((?:docs|migration_guide)/[\w-]+\.md(?:#[\w-]+)?)", messages):
        return Known(page[1], "")
    context = "\n".join([messages, *(error.source for error in errors)])
    matches = (
        clue for clue in CLUES if re.search(clue.message, messages) and re.search(clue.context, context)
    )
    return next((clue.known for clue in matches), None)
