"""`shim rollout`: move tasks to shim step by step, and move back those that do worse there."""

import argparse
import os
import time

from shim.bridge.ops.rollout.drive import Event, take_turn
from shim.bridge.ops.rollout.judge import SHORTEST_STEP
from shim.bridge.ops.rollout.start import start
from shim.bridge.ops.rollout.state import Plan, Rollout, parse_steps
from shim.cli.arguments import duration, parse_with_pattern, parser_for, whole_number
from shim.cli.output import printable
from shim.cli.subjects import load_with_tasks
from shim.contrib.monitor.labels import counted
from shim.core.errors import BrokerError
from shim.interop.protocols import CeleryApp

_DONE, _ROLLED_BACK, _UNFINISHED = 0, 1, 3
_TURN_EVERY = 1.0


def _parser() -> argparse.ArgumentParser:
    parser = parser_for(
        "rollout",
        "Move tasks to shim step by step, comparing failures, run times and backlog with Celery's. Run it "
        "again to resume. It exits with 0 at 100%, with 1 after a rollback, and with 3 if it ends otherwise.",
    )
    add, usual = parser.add_argument, Plan()
    add("pattern", help="a task's name, or a quoted glob such as 'billing.*'")
    add("--steps", metavar="1,10,50,100", help="shim's share at each step")
    add(
        "--min-calls",
        type=whole_number,
        metavar="N",
        help=f"on each side of a step; default {usual.min_calls}",
    )
    add("--hold", type=duration, metavar="SECONDS", help=f"the shortest step; default {usual.hold:g}")
    add(
        "--max-wait",
        type=duration,
        metavar="SECONDS",
        help="a task whose step would take longer is too rare; default 60 holds, and at least 600",
    )
    return parser


def main(argv: list[str], app_path: str | None) -> int:
    options = parse_with_pattern(_parser(), argv)
    given = {name: value for name, value in vars(options).items() if value is not None and name != "pattern"}
    if "steps" in given:
        given["steps"] = parse_steps(given["steps"])
    app, command = load_with_tasks(app_path), os.urandom(8).hex()
    rollout, is_resumed = start(app, options.pattern, given, command)
    plan = rollout.plan
    _say(
        f"{'Resuming' if is_resumed else 'Starting'} the rollout of {rollout.pattern} "
        f"({counted(len(rollout.tasks), 'task')}) through {', '.join(f'{step}%' for step in plan.steps)}. "
        f"A step takes {max(plan.hold, SHORTEST_STEP):g} s "
        f"and {counted(plan.min_calls, 'call')} on each side."
    )
    for name, task in rollout.tasks.items():
        _say(f"{name} is at {task.percent}%" + ("." if task.state == "moving" else f": {task.reason}."))
    try:
        ended = _drive(app, rollout, command)
    except KeyboardInterrupt:
        _say("Paused. Workers still roll back a task that does worse. Run this again to go on.")
        raise
    return _sum_up(ended) if ended else _UNFINISHED


def _drive(app: CeleryApp, rollout: Rollout, command: str) -> Rollout | None:
    told_at = dict.fromkeys(rollout.tasks, time.monotonic())
    is_away, notes = False, list[str]()
    while rollout.is_running:
        time.sleep(_TURN_EVERY)
        try:
            latest, events = take_turn(app, rollout.pattern, command)
        except BrokerError as error:
            if not is_away:
                _say(f"{error} The rollout waits.")
            is_away = True
            continue
        if latest is None:
            _say("Redis has lost this rollout. Run it again, and it goes on from each task's route.")
            return None
        if latest.command != command:
            _say("Another command or the dashboard has taken this rollout over.")
            return None
        rollout, is_away = latest, False
        told_at |= {event.name: time.monotonic() for event in events}
        for name in rollout.named("moving"):
            # A task that holds for longer than a step is named, and again less and less often.
            task, silent_for = rollout.tasks[name], time.monotonic() - told_at[name]
            if silent_for > max(rollout.plan.hold + 1, 4, (rollout.judged_at - task.since) / 2):
                rare = ", and is too rare to judge so far" if task.is_rare else ""
                events.append(Event(name, f"holds at {task.percent}%{rare}", task))
                told_at[name] = time.monotonic()
        for line in [*events, *(note for note in rollout.notes if note not in notes)]:
            _say(str(line))
        notes = rollout.notes
    return rollout


def _sum_up(rollout: Rollout) -> int:
    done = rollout.named("done")
    _say(f"{len(done):,} of {counted(len(rollout.tasks), 'task')} reached 100%.")
    for name, task in rollout.tasks.items():
        if task.state == "rolled back":
            _say(f"Rolled back {name}: {task.reason}. {task.figures}")
        elif task.state != "done":
            _say(f"Left {name} at {task.percent}% ({task.state}): {task.reason}.")
    if rollout.returned:
        _say(f"{counted(rollout.returned, 'waiting job')} went back to Celery.")
    if rollout.named("too rare"):
        _say(
            "For a rare task, try `--steps 50,100`, a lower `--min-calls` or a higher `--max-wait`. "
            "Or test it, and move it with `shim route`."
        )
    if rollout.named("rolled back"):
        _say("`shim dead list` shows what failed on shim. `shim dead replay --task NAME` sends it to Celery.")
        return _ROLLED_BACK
    return _DONE if len(done) == len(rollout.tasks) else _UNFINISHED


def _say(text: str) -> None:
    print(time.strftime("%H:%M:%S UTC", time.gmtime()), printable(text), flush=True)
