"""`shim scan`: what a codebase uses of Celery, and what stands in each module's way."""

import argparse
import json
from functools import partial
from pathlib import Path

import click

from shim.core.errors import ConfigError
from shim.migrate.files import walk
from shim.migrate.findings import Module, Status
from shim.migrate.progress import for_each
from shim.migrate.report import Report
from shim.migrate.scan import find_clashes, heed_alias, is_worth_reading, read_file


def main(argv: list[str], app_path: str | None) -> int:
    parser = argparse.ArgumentParser(
        prog="shim scan",
        description="Report what a codebase uses of Celery, without importing it.",
        epilog="Exits with 1 if anything is blocked.",
    )
    parser.add_argument(
        "path",
        nargs="?",
        type=Path,
        default=Path(),
        metavar="PATH",
        help="a folder or a file (default: here)",
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--strict", action="store_true", help="also exit with 1 if anything needs attention")
    parser.add_argument("-v", "--verbose", action="store_true", help="show notes, and the whole order")
    options = parser.parse_args(argv)
    try:
        report = _scan(options.path)
    except ConfigError as error:
        parser.error(str(error))
    if options.json:
        click.echo(json.dumps(report.as_json(), indent=2))
    else:
        click.echo("\n".join(report.lines(verbose=options.verbose)))
    limit = Status.ATTENTION if options.strict else Status.BLOCKED
    return int(report.status.rank >= limit.rank)


def _scan(path: Path) -> Report:
    files = [file for file in walk([path]) if file == path or is_worth_reading(file)]
    top = path.resolve() if path.is_dir() else path.resolve().parent
    found = [file for file in for_each(partial(read_file, top=top), files) if file]
    modules = [file for file in found if isinstance(file, Module)]
    find_clashes(modules)
    heed_alias(found)
    return Report(len(files), modules, [file for file in found if not isinstance(file, Module)])
