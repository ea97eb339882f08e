"""`shim route`: show or change which side runs a task."""

import argparse
import dataclasses
import json
from collections.abc import Sequence

from shim.bridge import routes, steering
from shim.bridge.overview import Overview, Side, overview
from shim.cli.migrating import load_with_tasks


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shim -A APP route",
        description="Show where each task goes, or change it. A change takes effect within two seconds.",
        allow_abbrev=False,
    )
    parser.add_argument("pattern", nargs="?", help="a task's name, or a quoted glob such as 'billing.*'")
    parser.add_argument("target", nargs="?", help="shim, celery, or shim's share, such as 10%%")
    parser.add_argument("--forget", action="store_true", help="remove the pattern's route")
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def main(argv: list[str], app_path: str | None) -> int:
    parser = _parser()
    options, extra = parser.parse_known_args(argv)
    if extra:
        parser.error(f"unexpected {' '.join(extra)}. Quote a pattern, so that the shell leaves it alone")
    if options.forget and (options.target or options.pattern is None):
        parser.error("--forget takes a pattern, and no target")
    percent = None if options.target is None else routes.percent_of(options.target)
    app = load_with_tasks(app_path)
    if percent is None and not options.forget:
        view = overview(app)
        view.tasks = [row for row in view.tasks if routes.matches(options.pattern or "*", row.name)]
        print(json.dumps(dataclasses.asdict(view), indent=2) if options.json else _render(view))
        return 0
    change = (
        steering.forget(app, options.pattern)
        if percent is None
        else steering.steer(app, options.pattern, options.target)
    )
    if options.json:
        print(json.dumps(dataclasses.asdict(change), indent=2))
        return 0
    where = "has no route now" if percent is None else f"goes to {_target(percent)}"
    print(f"{options.pattern} ({_count(len(change.matched), 'task')}) {where}.")
    if change.returned:
        print(f"{_count(change.returned, 'waiting job')} went back to Celery.")
    for note in change.notes:
        print(note)
    return 0


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _target(percent: int) -> str:
    return {0: "celery", 100: "shim"}.get(percent, f"shim {percent}%")


def _number(value: int | None) -> str:
    return "?" if value is None else f"{value:,}"


def _side(side: Side) -> list[str]:
    return [_number(value) for value in (len(side.workers), side.waiting, side.succeeded, side.failed)]


def _render(view: Overview) -> str:
    counts = ["workers", "waiting", "succeeded", "failed"]
    tasks = [
        [row.name, _target(row.percent), row.reason, *_side(row.shim), *_side(row.celery)]
        for row in view.tasks
    ]
    sides = ["", "", "", "shim", "", "", "", "celery", "", "", ""]
    queues = [[row.name, _number(row.shim), _number(row.celery)] for row in view.queues]
    serving = {
        side: sorted({name for row in view.tasks for name in getattr(row, side).workers})
        for side in ("shim", "celery")
    }
    facts = [f"Workers on {side}: {', '.join(names) or 'none'}" for side, names in serving.items()]
    if view.routes:
        facts.append(
            "Routes: " + ", ".join(f"{glob} -> {_target(share)}" for glob, share in view.routes.items())
        )
    parts = [
        _table([sides, ["task", "goes to", "because", *counts, *counts], *tasks], texts=3),
        _table([["queue", "waiting on shim", "waiting on celery"], *queues], texts=1),
        "\n".join(facts),
        "\n".join(view.advice),
    ]
    return "\n\n".join(filter(None, parts))


def _table(rows: Sequence[Sequence[str]], texts: int) -> str:
    """The first `texts` columns align left, and the rest right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            cell.ljust(width) if at < texts else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
