"""`shim parity -- COMMAND...`: a project's own tests on real Celery and on shim, and where they differ."""

import argparse
import math
import signal
from pathlib import Path

from shim.cli.output import print_json, printable
from shim.core.errors import ConfigError
from shim.migrate.parity.command import Command
from shim.migrate.parity.compare import Comparison, compare
from shim.migrate.parity.problems import Problem
from shim.migrate.parity.report import Report


def main(argv: list[str], app_path: str | None) -> int:
    parser = argparse.ArgumentParser(
        prog="shim parity",
        usage="shim parity [--json] [--reruns N] [--timeout SECONDS] -- COMMAND [ARGUMENT ...]",
        description="Run a pytest or Django test command on real Celery and then on shim, and list the tests "
        "whose outcome differs.",
        epilog="Exits with 1 if any outcome differs, and with 2 if the sides could not be compared.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--json", action="store_true", help="print the report as JSON")
    add(
        "--reruns",
        type=int,
        default=3,
        metavar="N",
        help="of each test that differs, on each side (default: 3)",
    )
    add(
        "--timeout",
        type=float,
        default=600,
        metavar="SECONDS",
        help="for one test; 0 for none (default: 600)",
    )
    add("command", nargs=argparse.REMAINDER, help="the test command and its arguments")
    options = parser.parse_args(argv)
    words = _test_command(options.command)
    if not words:
        parser.error("name the test command, as in: shim parity -- pytest")
    if options.reruns < 0 or not options.timeout >= 0:
        parser.error("--reruns and --timeout must be 0 or more")

    # The tests have a session of their own, so they end only if this process unwinds.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        comparison = compare(Command(words, options.timeout or math.inf), options.reruns)
    except ConfigError as error:
        comparison = Comparison(problems=[Problem(str(error))])
    report = Report(comparison)
    if options.json:
        print_json(report.as_json())
    else:
        print(printable("\n".join(["", *report.lines()]), lines=True))
    return comparison.exit_code


def _test_command(words: list[str]) -> list[str]:
    """A project that has moved may run its tests under `shim exec`, which would put both sides on shim."""
    if words[:1] == ["--"]:
        return _test_command(words[1:])
    if words[1:2] == ["exec"] and Path(words[0]).name == "shim":
        return _test_command(words[2:])
    return words
