"""`shim dead`: list, replay or discard the jobs that failed for good."""

import math
import sys

from shim.cli.arguments import add_filters, filter_of, parser_for
from shim.cli.jobs import list_jobs
from shim.cli.output import print_json
from shim.cli.subjects import load_subject
from shim.contrib.monitor import letters
from shim.contrib.monitor.search import search


def main(argv: list[str], app_path: str | None) -> int:
    parser = parser_for("dead", "Dead letters. `list` shows what the same filters would replay.")
    parser.add_argument("action", nargs="?", choices=("list", "replay", "discard"), default="list")
    parser.add_argument("ids", nargs="*", type=str.strip, metavar="ID")
    parser.add_argument("--all", action="store_true", help="replay or discard without a filter")
    add_filters(parser)
    options = parser.parse_intermixed_args(argv)
    is_filtered = options.ids or options.task or options.queue or options.match or options.since is not None
    if options.action != "list" and not (is_filtered or options.all):
        parser.error(f"say which to {options.action}: give ids, a filter such as --task, or --all")
    subject = load_subject(app_path)
    wanted = filter_of(subject, options, "dead", options.ids)
    if options.action == "list":
        options.limit = 0 if options.all and options.limit is None else options.limit
        return list_jobs(subject, wanted, options)

    found = search(subject.native, wanted, options.limit or math.inf)
    count, sentence = letters.settle(subject, options.action, found.rows)
    if options.json:
        print_json({f"{options.action}ed": count, "ids": [row.id for row in found.rows]})
    else:
        print(sentence)
    missing = [] if found.more else sorted(set(options.ids) - {row.id for row in found.rows})
    if missing:
        print(f"shim: No dead letter matches {', '.join(map(repr, missing))}.", file=sys.stderr)
    return int(bool(missing) or count < len(found.rows))
