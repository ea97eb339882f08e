"""The outboxes that this process knows, and the chore that has its workers sweep them."""

from collections.abc import Callable, Iterable
from functools import partial

from shim.contrib.outbox.rows import Table
from shim.core.interface.queue import App, Chore, chores

_sources: list[Callable[[App], Iterable[Table]]] = []


def register(source: Callable[[App], Iterable[Table]]) -> None:
    """`source` gives the tables that may hold an app's rows."""
    _sources.append(source)
    if _find_chore not in chores.FINDERS:
        chores.FINDERS.append(_find_chore)


def tables_of(app: App) -> list[Table]:
    return list({table.label: table for source in _sources for table in source(app)}.values())


def _find_chore(app: App) -> Chore | None:
    if not tables_of(app):
        return None
    from shim.contrib.outbox import sweeper

    tables = partial(tables_of, app)
    return Chore("outbox", partial(sweeper.run, app, tables), partial(sweeper.run_once, app, tables))
