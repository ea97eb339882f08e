"""Replaying or discarding all that match a search: a page with the scope and count, and then the change."""

from collections.abc import Mapping
from dataclasses import replace

from starlette.requests import Request
from starlette.responses import Response

from shim.contrib.dashboard.render import link, page
from shim.contrib.monitor import letters
from shim.contrib.monitor.rows import Row
from shim.contrib.monitor.search import Filter, search
from shim.contrib.monitor.subject import Subject
from shim.core.errors import ConfigError
from shim.core.interface.queue import dead_letters, queries

_SHOWN = 10


def _filter(given: Mapping[str, str]) -> Filter:
    return Filter("dead", given.get("task", ""), given.get("queue", ""), given.get("q", "").strip())


def ask(request: Request) -> Response:
    app, wanted = request.app.state.subject.native, _filter(request.query_params)
    if (action := request.query_params.get("action")) not in ("replay", "discard"):
        raise ConfigError("The address needs action: replay or discard.")
    until = app.store.run(queries.now())
    if wanted == Filter("dead"):
        count, rows = app.store.run(dead_letters.state()).kept, search(app, wanted, _SHOWN).rows
    else:
        wanted = replace(wanted, until=until)
        count, rows = letters.count(app, wanted), search(app, wanted, _SHOWN).rows
    filters = {"q": wanted.text, "task": wanted.task, "queue": wanted.queue}
    return page(
        request,
        "confirm",
        here=link("./jobs", state="dead", **filters),
        action=action,
        filters=filters,
        until=until,
        count=count,
        newest=rows[:_SHOWN],
    )


def confirmed(subject: Subject, form: Mapping[str, str]) -> list[Row]:
    """The letters that the page counted, less any that have gone since. A script may leave out `count`."""
    try:
        until, count = float(form.get("until", "")), float(form.get("count", "inf"))
    except ValueError:
        raise ConfigError("The form needs id, or until as a Unix time. Any count is a number.") from None
    rows = letters.chosen(subject.native, replace(_filter(form), until=until))
    if len(rows) > count:
        raise ConfigError(f"Nothing was changed: {len(rows):,} match now, not {count:,.0f}. Try again.")
    return rows
