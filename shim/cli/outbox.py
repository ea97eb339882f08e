"""`shim outbox`: list the calls that wait in the outbox or were set aside, and retry or discard them."""

import argparse
import sys
import time
from typing import Any

from shim import App, ConfigError, ShimError
from shim.cli.arguments import parser_for
from shim.cli.output import print_json, table
from shim.cli.subjects import load_subject
from shim.contrib.monitor import outbox
from shim.contrib.monitor.labels import counted, span
from shim.contrib.outbox import names, sender, sweeper
from shim.contrib.outbox.rows import Row, Table, describe

_MOST_SHOWN = 100
_DONE = {"retry": "retried", "discard": "discarded"}


def main(argv: list[str], app_path: str | None) -> int:
    parser = parser_for(
        "outbox",
        "The calls that wait in the outbox or were set aside. `sweep` sends those that wait, as a worker "
        "would. `adopt NAME` makes the rows that were written for another address this app's.",
    )
    parser.add_argument("action", nargs="?", choices=("list", *_DONE, "sweep", "adopt"), default="list")
    parser.add_argument("ids", nargs="*", type=str.strip, metavar="ID", help="a job's id")
    parser.add_argument("--all", action="store_true", help="retry or discard all that were set aside")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_intermixed_args(argv)
    if options.action in _DONE and not (options.ids or options.all):
        parser.error(f"say which to {options.action}: give ids, or --all for those that were set aside")
    if options.action == "adopt" and not options.ids:
        parser.error("adopt takes the name that `shim doctor` gives")
    if options.action == "sweep" and options.ids:
        parser.error("sweep sends all that wait, so it takes no id")
    subject = load_subject(app_path)
    if not (tables := outbox.tables(subject)):
        raise ConfigError("The app has no outbox. Make its Outbox in a module that the app imports.")
    try:
        return _act(subject.native, tables, options)
    except (ShimError, BrokenPipeError):
        raise
    except Exception as error:  # Each database library has errors of its own.
        raise ShimError(f"The outbox cannot be used ({describe(error)}).") from None


def _act(app: App, tables: list[Table], options: argparse.Namespace) -> int:
    if options.action == "adopt":
        for name in options.ids:
            app.store.run(names.adopt(name))
    if options.action in ("adopt", "sweep"):
        _tell("sent", sum(sweeper.sweep_all(app, each) for each in tables), options)
        return 0
    own, chosen = outbox.own_names(app), []
    for each in tables:
        with each.open() as rows:
            if rows is None:
                continue
            wanted = [row for row in rows.listed() if row.app in own and _is_wanted(row, options)]
            if options.action == "retry":
                sender.retry(app, rows, wanted)
            elif options.action == "discard":
                rows.discard(wanted)
        chosen += [_plain(row, each) for row in wanted]
    if options.action == "list":
        _list(chosen, options)
    else:
        _tell(_DONE[options.action], len(chosen), options)
    if missing := sorted(set(options.ids) - {row["id"] for row in chosen}):
        print(f"shim: The outbox has no call with the id {', '.join(map(repr, missing))}.", file=sys.stderr)
    return int(bool(missing))


def _is_wanted(row: Row, options: argparse.Namespace) -> bool:
    if options.ids:
        return (row.job_id or row.token) in options.ids
    return options.action == "list" or row.reason is not None


def _plain(row: Row, found_in: Table) -> dict[str, Any]:
    return {
        "id": row.job_id or row.token,
        "task": row.task,
        "state": "waiting" if row.reason is None else "set aside",
        "age": max(time.time() - row.created_ms / 1000, 0.0),
        "reason": row.reason,
        "database": found_in.label,
    }


def _list(rows: list[dict[str, Any]], options: argparse.Namespace) -> None:
    if options.json:
        return print_json(rows)
    shown = sorted(rows, key=lambda row: row["reason"] is None)[: None if options.all else _MOST_SHOWN]
    cells = [[row["id"], row["task"], row["state"], span(row["age"]), row["reason"] or ""] for row in shown]
    print(table(["id", "task", "state", "age", "reason"], cells) if cells else "The outbox is empty.")
    if len(shown) < len(rows):
        print(f"{len(rows) - len(shown):,} more. See them with --all.")


def _tell(done: str, count: int, options: argparse.Namespace) -> None:
    if options.json:
        print_json({done: count})
    else:
        print(f"{done.capitalize()} {counted(count, 'call')}.")
