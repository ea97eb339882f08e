"""`shim jobs`: find jobs, show one, or abort it."""

import argparse
import math
import sys
from collections.abc import Sequence
from textwrap import indent

from shim.cli.arguments import add_filters, filter_of, parser_for, valid_text
from shim.cli.output import Cell, print_json, printable, table
from shim.cli.subjects import load_subject
from shim.contrib.monitor.detail import Detail, detail
from shim.contrib.monitor.labels import cut, relative, span, timestamp
from shim.contrib.monitor.rows import Row
from shim.contrib.monitor.search import STATES, Filter, search
from shim.contrib.monitor.subject import Subject
from shim.core.interface.queue import queries

_LIMIT = 50


def main(argv: list[str], app_path: str | None) -> int:
    parser = parser_for("jobs", "List the jobs that match or, given an id, show that job.")
    parser.add_argument("id", nargs="?", type=valid_text)
    parser.add_argument("--abort", action="store_true", help="end the job, whether it waits or runs")
    parser.add_argument("--state", type=lambda text: text.strip().lower(), choices=STATES)
    add_filters(parser)
    options = parser.parse_args(argv)
    filters = [vars(options)[name] for name in ("state", "task", "queue", "match", "error", "since", "limit")]
    if options.id is not None and any(each is not None for each in filters):
        parser.error("give an id or filters, not both")
    if options.abort and not options.id:
        parser.error("--abort takes the id of one job")
    subject = load_subject(app_path)
    if options.id is None:
        return list_jobs(subject, filter_of(subject, options, options.state or ""), options)
    if options.abort:
        aborted = subject.abort(options.id)
        if options.json:
            print_json({"id": options.id, "aborted": aborted})
        else:
            print("Aborted." if aborted else "No such job is waiting or running.")
        return int(not aborted)
    if not (found := detail(subject, options.id)):
        print(f"shim: No job has the id {options.id!r}, or it has left the history.", file=sys.stderr)
        return 1
    if options.json:
        print_json(found.plain())
    else:
        print(_render(found, subject.native.store.run(queries.now())))
    return 0


def list_jobs(subject: Subject, wanted: Filter, options: argparse.Namespace) -> int:
    found = search(subject.native, wanted, _LIMIT if options.limit is None else options.limit or math.inf)
    if options.json:
        print_json([row.plain() for row in found.rows])
    elif found.rows:
        print(_table(found.rows, subject.native.store.run(queries.now())))
    else:
        print("No dead letter matches." if wanted.state == "dead" else "No job matches.")
    if found.more:
        print(f"There are more than these {len(found.rows):,}. --limit 0 lists all.", file=sys.stderr)
    for gap in found.gaps:
        print(gap, file=sys.stderr)
    return 0


def _table(rows: Sequence[Row], now: float) -> str:
    return table(
        ["id", "state", "when", "queue", "call", "reason" if any(row.note for row in rows) else ""],
        [
            [
                row.id,
                row.state,
                relative(row.at, now) if row.at else "",
                row.queue,
                row.name + cut(row.arguments, 40),
                cut(row.note, 120),
            ]
            for row in rows
        ],
    )


def _render(found: Detail, now: float) -> str:
    job, progress, inputs = found.job, found.progress, found.workflow.inputs
    facts = {
        "id": job.id,
        "task": job.name,
        "arguments": job.arguments,
        "key": job.line_key,
        "state": job.state,
        "when": job.at and f"{timestamp(job.at)} ({relative(job.at, now)})",
        "queue": job.queue,
        "worker": job.worker,
        "attempt": str(job.attempt),
        "parent": job.parent,
        "waits for": job.waits_for or (inputs and f"{inputs.left:,} more of the steps before it"),
        "progress": progress and f"{progress['percent']:.0f}% {progress['message'] or ''}",
        "meta": progress and progress.get("meta"),
        "reason": job.reason,
        "replay": job.replay_note,
        "result": found.result or found.result_note,
    }
    parts = ["\n".join(f"{name:<11}{printable(value)}" for name, value in facts.items() if value)]
    if found.attempts:
        attempts: list[list[Cell]] = [
            [
                row.attempt,
                row.state,
                timestamp(row.at),
                span(row.waited or 0),
                "" if row.took is None else span(row.took),
                row.worker,
            ]
            for row in found.attempts
        ]
        parts.append(table(["attempt", "state", "ended", "waited", "took", "worker"], attempts))
    if found.workflow.steps:
        heading = "Its workflow:" if found.workflow.is_whole else "Part of its workflow:"
        parts.append(f"{heading}\n{indent(_table(found.workflow.steps, now), '  ')}")
    if job.traceback:
        parts.append(printable(job.traceback.rstrip(), lines=True))
    return "\n\n".join(parts)
