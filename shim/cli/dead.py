"""`shim dead`: list, group, replay or discard the jobs that failed for good."""

import argparse
import math
import sys
from dataclasses import asdict

from shim.cli.arguments import add_filters, filter_of, parser_for
from shim.cli.jobs import list_jobs
from shim.cli.output import Cell, print_json, table
from shim.cli.subjects import load_subject
from shim.contrib.monitor import failures, letters
from shim.contrib.monitor.filter import Filter
from shim.contrib.monitor.labels import cut, relative
from shim.contrib.monitor.subject import Subject
from shim.core.interface.queue import queries


def main(argv: list[str], app_path: str | None) -> int:
    parser = parser_for(
        "dead",
        "Dead letters. `groups` counts them by task and exception type, and `list` shows what the same "
        "filters would replay.",
    )
    parser.add_argument("action", nargs="?", choices=("list", "groups", "replay", "discard"), default="list")
    parser.add_argument("ids", nargs="*", type=str.strip, metavar="ID")
    parser.add_argument("--all", action="store_true", help="replay or discard without a filter")
    add_filters(parser)
    options = parser.parse_intermixed_args(argv)
    filters = (options.ids, options.task, options.queue, options.match, options.error)
    if options.action in ("replay", "discard") and not (
        any(filters) or options.since is not None or options.all
    ):
        parser.error(f"say which to {options.action}: give ids, a filter such as --task, or --all")
    subject = load_subject(app_path)
    wanted = filter_of(subject, options, "dead", options.ids)
    if options.action == "list":
        options.limit = 0 if options.all and options.limit is None else options.limit
        return list_jobs(subject, wanted, options)
    if options.action == "groups":
        return _list_groups(subject, wanted, options)
    return _settle(subject, wanted, options)


def _list_groups(subject: Subject, wanted: Filter, options: argparse.Namespace) -> int:
    found = failures.grouped(subject.native, wanted)
    groups, now = found.groups[: options.limit or None], subject.native.store.run(queries.now())
    if options.json:
        print_json([asdict(group) for group in groups])
    elif groups:
        cells: list[list[Cell]] = [
            [
                each.task or "(unreadable)",
                each.error,
                each.dead,
                each.failed,
                relative(each.first_seen, now),
                relative(each.last_seen, now),
                cut(each.reason.removeprefix(f"{each.error}: "), 80),
            ]
            for each in groups
        ]
        print(table(["task", "error", "dead", "failed", "first", "last", "latest reason"], cells))
        if found.dead:
            print("\nTo replay a group: shim dead replay --task TASK --error ERROR")
    else:
        print("No failure matches.")
    for gap in found.gaps:
        print(gap, file=sys.stderr)
    return 0


def _settle(subject: Subject, wanted: Filter, options: argparse.Namespace) -> int:
    found = letters.find(subject.native, wanted, options.limit or math.inf)
    count, sentence = letters.settle(subject, options.action, found.rows)
    if options.json:
        alone = [row.id for row in found.rows if row.runs_alone and options.action == "replay"]
        ids = {"ids": [row.id for row in found.rows]} | ({"workflow_will_not_resume": alone} if alone else {})
        print_json({f"{options.action}ed": count, **ids})
    else:
        print(sentence)
    for gap in found.gaps:
        print(gap, file=sys.stderr)
    missing = [] if found.more else sorted(set(options.ids) - {row.id for row in found.rows})
    if missing:
        print(f"shim: No dead letter matches {', '.join(map(repr, missing))}.", file=sys.stderr)
    return int(bool(missing) or count < len(found.rows))
