"""`shim status`: queues and workers, with an exit code for a health probe."""

import argparse
import json
import os
import sys
import time
from dataclasses import asdict
from typing import Any

from shim import App, BrokerError
from shim.cli.apps import load_app, load_native
from shim.cli.arguments import duration, parser_for, whole_number
from shim.cli.output import Cell, printable, table
from shim.contrib.monitor import outbox
from shim.contrib.monitor.labels import counted, cut, span
from shim.contrib.monitor.snapshot import Snapshot, snapshot
from shim.contrib.monitor.subject import Subject
from shim.contrib.monitor.tasks import PERCENTS, TaskFigures, task_figures
from shim.core.interface.queue import Distribution, fleet

_MOST_TASKS = 10
_NO_NODES = "No nodes replied within time constraint"  # Health checks match this text, so it is Celery's.


def _parser() -> argparse.ArgumentParser:
    parser = parser_for(
        "status",
        "Show queues and workers. The exit code is 0 if a worker answers, 69 if none does or Redis is "
        "unreachable, and 1 if a queue is past --max-wait or --max-ready.",
    )
    add = parser.add_argument
    add("--json", action="store_true", help="print JSON")
    add("--watch", nargs="?", const=2.0, type=duration, metavar="EVERY", help="repeat (every 2s)")
    add("--max-wait", type=duration, metavar="AGE", help="how long a ready job may wait, such as 5m")
    add("--max-ready", type=whole_number, metavar="N", help="how many ready jobs a queue may hold")
    add("-t", "--timeout", type=duration, default=1.0, help="seconds to wait for the workers (1)")
    celery = parser.add_argument_group("as in Celery, and with Celery's output")
    celery.add_argument("-d", "--destination", metavar="NAMES", help="ask only these workers: a,b")
    celery.add_argument("-j", action="store_true", help="print the answers as JSON")
    return parser


def main(argv: list[str], app_path: str | None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    as_celery = options.j or options.destination is not None
    if as_celery and (options.watch, options.max_wait, options.max_ready) != (None, None, None):
        parser.error("-d and -j only ask workers, so they go without --watch, --max-wait and --max-ready")
    app = load_native(app_path)
    if as_celery and load_app(app_path) is not app:
        from shim.cli import celery_commands

        return celery_commands.main(["status", *argv], app_path)
    subject = Subject(load_app(app_path))
    while options.watch is not None:
        if sys.stdout.isatty() and not options.json:
            print("\x1b[H\x1b[2J", end="")
        _report(subject, options)
        print("" if options.json else "\n", end="", flush=True)
        time.sleep(max(options.watch, 0.1))
    return _report(subject, options, as_celery)


def _report(subject: Subject, options: argparse.Namespace, as_celery: bool = False) -> int:
    app, outboxes = subject.native, [] if as_celery else outbox.backlogs(subject)
    in_outbox = {"outbox": [*map(asdict, outboxes)]} if outboxes else {}
    notes = [note for each in outboxes for note in each.notes()]
    try:
        if as_celery:
            return _ping(app, options)
        state, tasks = snapshot(app), task_figures(app)
        online = {member.id for member in _answering(app, options.timeout)}
    except BrokerError as error:
        if options.json:
            _print_json({"healthy": False, "problems": [str(error)], **in_outbox}, options)
        elif notes:
            print(*map(printable, notes), sep="\n")
        print(f"shim: {error}", file=sys.stderr)
        return os.EX_UNAVAILABLE
    problems = ([] if online else ["No worker answers."]) + _backlogs(state, options)
    for each in outboxes:
        if options.max_wait is not None and each.oldest_wait > options.max_wait:
            problems.append(f"A call has waited {span(each.oldest_wait)} in the outbox.")
    if options.json:
        report = {"healthy": not problems, "problems": problems, **state.plain(), **in_outbox}
        report["tasks"] = [task.plain() for task in tasks]
        for worker in report["workers"]:
            worker["online"] = worker["id"] in online
        _print_json(report, options)
    else:
        print(_render(state, tasks, online, [*notes, *problems]))
    return os.EX_UNAVAILABLE if not online else int(bool(problems))


def _print_json(report: dict[str, Any], options: argparse.Namespace) -> None:
    print(json.dumps(report, indent=2 if options.watch is None else None))


def _answering(app: App, timeout: float, names: list[str] | None = None) -> list[fleet.Member]:
    """Each is asked, since a lease outlives a killed worker. One without remote control cannot be."""
    members = [each for each in app.store.run(fleet.roster()) if names is None or _is_named(each, names)]
    asked = [member.id for member in members if "idle" in member.info["commands"]]
    replies = app.store.run(fleet.ask("idle", None, asked, timeout)) if asked else []
    silent = set(asked) - {reply.worker for reply in replies}
    return [member for member in members if member.id not in silent]


def _is_named(member: fleet.Member, names: list[str]) -> bool:
    """A native worker has its host's name, and a probe from Celery's days puts `celery@` before that."""
    return member.name in names or f"celery@{member.name}" in names


def _ping(app: App, options: argparse.Namespace) -> int:
    names = None if options.destination is None else [each.strip() for each in options.destination.split(",")]
    online = [member.name for member in _answering(app, options.timeout, names)]
    if not online:
        print(f"Error: {_NO_NODES}", file=sys.stderr)
        return os.EX_UNAVAILABLE
    if options.j or options.json:
        print(json.dumps({name: {"ok": "pong"} for name in online}))
    else:
        print(
            *(f"->  {name}: OK" for name in online), "", f"{counted(len(online), 'node')} online.", sep="\n"
        )
    return 0


def _backlogs(state: Snapshot, options: argparse.Namespace) -> list[str]:
    found = []
    for queue in state.queues:
        if options.max_wait is not None and queue.oldest_wait > options.max_wait:
            found.append(f"A job has waited {span(queue.oldest_wait)} in {queue.name}.")
        if options.max_ready is not None and queue.ready > options.max_ready:
            found.append(f"{queue.name} holds {counted(queue.ready, 'ready job')}.")
    return found


def _task_table(tasks: list[TaskFigures]) -> str:
    def tail(times: Distribution) -> str:
        return " / ".join(span(times.percentile(each) or 0) for each in PERCENTS) if times.total else "-"

    cells: list[list[Cell]] = [
        [each.name, each.totals.succeeded, each.totals.failed, tail(each.times.wait), tail(each.times.run)]
        for each in tasks[:_MOST_TASKS]
    ]
    return table(["busiest task", "succeeded", "failed", "wait p50/95/99", "run p50/95/99"], cells)


def _render(state: Snapshot, tasks: list[TaskFigures], online: set[str], problems: list[str]) -> str:
    counts = ["ready", "running", "scheduled", "blocked", "throttled", "workers"]
    queues = [
        [
            queue.name + (" (paused)" if queue.paused else ""),
            *(getattr(queue, count) for count in counts),
            span(queue.oldest_wait) if queue.ready else "-",
        ]
        for queue in state.queues
    ]
    workers = [
        [
            f"{worker.name}: {'OK' if worker.id in online else 'no reply'}",
            worker.pool,
            f"{worker.busy}/{worker.concurrency}",
            span(state.now - worker.started),
            ",".join(worker.queues),
        ]
        for worker in state.workers
    ]
    running = [
        [job.id, job.name + cut(job.arguments, 40), job.worker, span(state.now - job.at)]
        for job in sorted((job for each in state.workers for job in each.running), key=lambda job: job.at)[
            :20
        ]
    ]
    keys: list[list[Cell]] = [
        [cut(each.key, 40), each.task, each.waiting, each.waits_for] for each in state.busiest_keys
    ]
    hidden = sum(worker.busy for worker in state.workers) - len(running)
    notes = [
        *([f"{hidden:,} more are running. See: shim jobs --state running"] if hidden else ()),
        *(f"No worker reads {each.name}." for each in state.queues if each.waiting and not each.workers),
        *([f"{counted(state.dead, 'dead letter')}. See: shim dead list"] if state.dead else ()),
        *([state.trim_note] if state.trimmed else ()),
        *problems,
        *([f"{counted(len(online), 'node')} online."] if online else ()),
    ]
    parts = [
        table(["queue", *counts, "oldest"], queues) if queues else "",
        table(["busiest key", "task", "waiting", "waits for"], keys) if keys else "",
        _task_table(tasks) if tasks else "",
        table(["worker", "pool", "busy", "up", "queues"], workers) if workers else "",
        table(["running", "call", "worker", "for"], running) if running else "",
        "\n".join(map(printable, notes)),
    ]
    return "\n\n".join(filter(None, parts))
