"""The Failures page, and its actions on a group of dead letters or on chosen ones."""

import math
from dataclasses import replace

from starlette.requests import Request
from starlette.responses import Response

from shim.contrib.dashboard.guard import Form
from shim.contrib.dashboard.render import page
from shim.contrib.monitor import failures, letters
from shim.contrib.monitor.filter import Filter
from shim.contrib.monitor.rows import NO_TYPE
from shim.contrib.monitor.search import search
from shim.contrib.monitor.subject import Subject
from shim.core.errors import ConfigError
from shim.core.interface.queue import dead_letters, queries

_MOST_GROUPS, _MOST_LETTERS = 200, 100
_MOST_COUNTED, _SAMPLE = 100_000, 20_000
"""With more dead letters than the first, the page counts only the newest of them unless it is asked."""
_CHOSEN = "letter:"
"""A ticked box is a field of this name and a job's id."""


def view(request: Request) -> Response:
    """Every group or, given a task and an error, that group and its newest letters."""
    app, given = request.app.state.subject.native, request.query_params
    is_one = "error" in given
    wanted = _group(given.get("task", ""), given["error"]) if is_one else Filter("dead")
    # The buttons act on what was counted, and not on letters that come later.
    wanted = replace(wanted, until=app.store.run(queries.now()))
    counts_all = is_one or "all" in given or app.store.run(dead_letters.totals()).kept <= _MOST_COUNTED
    found = failures.grouped(app, wanted, math.inf if counts_all else _SAMPLE)
    return page(
        request,
        "failures",
        wanted=wanted,
        found=found,
        groups=found.groups[:_MOST_GROUPS],
        letters=search(app, wanted, _MOST_LETTERS) if is_one else None,
        chosen=_CHOSEN,
        no_type=NO_TYPE,
    )


def settle(subject: Subject, form: Form) -> str:
    """A group as it was at the time `until`, or the letters that were ticked."""
    if (action := form.get("action")) not in ("replay", "discard"):
        raise ConfigError("The form needs action: replay or discard.")
    if form.get("error"):
        try:
            wanted = replace(_group(form.get("task", ""), form["error"]), until=float(form.get("until", "")))
        except ValueError:
            raise ConfigError("The form needs until, as a Unix time.") from None
    elif ids := [name.removeprefix(_CHOSEN) for name in form if name.startswith(_CHOSEN)]:
        wanted = Filter("dead", ids=ids)
    else:
        raise ConfigError(f"Tick the dead letters to {action} first.")
    return letters.settle(subject, action, letters.chosen(subject.native, wanted))[1]


def _group(task: str, error: str) -> Filter:
    return Filter("dead", task, error=error, is_exact=True)
