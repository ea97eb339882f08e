"""`shim route`: show or change which side runs a task."""

import argparse
import dataclasses
import json
from collections import Counter

from shim import App, ConfigError
from shim.bridge.ops import routes, set_route
from shim.bridge.ops.next_steps import before_the_bridge, installed_celery
from shim.bridge.ops.overview import Overview, TaskRow, overview
from shim.cli.apps import load_app
from shim.cli.arguments import parse_with_pattern
from shim.cli.output import printable, table
from shim.cli.subjects import load_with_tasks
from shim.contrib.monitor.labels import counted

_MOST_ROUTES = 20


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
    options = parse_with_pattern(parser, argv)
    if options.forget and (options.target or options.pattern is None):
        parser.error("--forget takes a pattern, and no target")
    percent = None if options.target is None else routes.percent_of(options.target)
    loaded = load_app(app_path)
    if not (isinstance(loaded, App) or hasattr(type(loaded), "native") or hasattr(loaded, "native")):
        raise ConfigError(f"{app_path!r} is Celery's own app. {before_the_bridge(installed_celery())}")
    app = load_with_tasks(app_path)
    if percent is None and not options.forget:
        view = overview(app)
        view.tasks = [row for row in view.tasks if routes.matches(options.pattern or "*", row.name)]
        print(json.dumps(dataclasses.asdict(view), indent=2) if options.json else _render(view))
        return 0
    change = (
        set_route.forget(app, options.pattern)
        if percent is None
        else set_route.apply(app, options.pattern, options.target)
    )
    if options.json:
        print(json.dumps(dataclasses.asdict(change), indent=2))
        return 0
    where = "has no route now" if percent is None else f"goes to {_target(percent)}"
    print(f"{options.pattern} ({counted(change.task_count, 'task')}) {where}.")
    if change.returned:
        print(f"{counted(change.returned, 'waiting job')} went back to Celery.")
    for note in change.notes:
        print(note)
    return 0


def _target(percent: int) -> str:
    return {0: "celery", 100: "shim"}.get(percent, f"shim {percent}%")


def _both(shim: int | None, celery: int | None) -> str:
    return " | ".join("?" if number is None else f"{number:,}" for number in (shim, celery))


def _row(task: TaskRow) -> list[str]:
    shim, celery = task.shim, task.celery
    return [
        task.name,
        _target(task.percent),
        task.reason,
        _both(len(shim.workers), len(celery.workers)),
        _both(shim.waiting, celery.waiting),
        _both(shim.succeeded, celery.succeeded),
        _both(shim.failed, celery.failed),
    ]


def _render(view: Overview) -> str:
    facts = ["Each pair of numbers is shim | celery."]
    for side in ("shim", "celery"):
        names = sorted({name for task in view.tasks for name in getattr(task, side).workers})
        facts.append(f"Workers on {side}: {', '.join(names) or 'none'}")
    if view.routes:
        chosen = [f"{pattern} -> {_target(share)}" for pattern, share in view.routes.items()]
        more = f", and {len(chosen) - _MOST_ROUTES} narrower ones" if chosen[_MOST_ROUTES:] else ""
        facts.append(f"Routes: {', '.join(chosen[-_MOST_ROUTES:])}{more}")
    for rollout in view.rollouts:
        counts = Counter(task.state for task in rollout.tasks.values())
        facts.append(
            f"Rollout of {rollout.pattern}: {', '.join(f'{counts[each]} {each}' for each in counts)}"
        )
    headings = ["task", "goes to", "because", "workers", "waiting", "succeeded", "failed"]
    parts = [
        table(headings, [_row(task) for task in view.tasks]),
        table(["queue", "waiting"], [[queue.name, _both(queue.shim, queue.celery)] for queue in view.queues]),
        "\n".join(facts),
        "\n".join(view.advice),
    ]
    return printable("\n\n".join(filter(None, parts)), lines=True)
