"""`shim swap`: rewrite imports of Celery, or restore them."""

import argparse
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click

from shim.core.errors import ConfigError
from shim.migrate.files import PYTHON_SUFFIXES, walk
from shim.migrate.findings import Status
from shim.migrate.progress import for_each
from shim.migrate.report import count
from shim.migrate.source import read_module


def main(argv: list[str], app_path: str | None) -> int:
    parser = argparse.ArgumentParser(
        prog="shim swap",
        description="Rewrite imports of celery to shim.compat, and change no other byte.",
        epilog="Exits with 1 if a file had to be left alone.",
    )
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="Python files, or folders")
    parser.add_argument("--diff", action="store_true", help="print the changes, and write nothing")
    parser.add_argument("--undo", action="store_true", help="rewrite shim.compat back to celery")
    options = parser.parse_intermixed_args(argv)
    if not find_spec("libcst"):
        parser.error("this needs libcst. Install shim with its `migrate` extra, or run `pip install libcst`.")
    try:
        files = [
            file for file in walk(options.paths) if file.suffix in PYTHON_SUFFIXES or file in options.paths
        ]
    except ConfigError as error:
        parser.error(str(error))
    return _swap(files, set(options.paths), diff=options.diff, undo=options.undo)


def _swap(files: list[Path], named: set[Path], *, diff: bool, undo: bool) -> int:
    from shim.migrate.swap import Change, LeftAlone, plan

    plans = for_each(partial(plan, undo=undo, named=named), files)
    left = [item for item in plans if isinstance(item, LeftAlone)]
    verb = ("Would restore" if undo else "Would swap") if diff else ("Restored" if undo else "Swapped")
    done: list[Path] = []
    for change in (item for item in plans if isinstance(item, Change)):
        if diff:
            click.echo(change.diff(), nl=False)
        else:
            try:
                change.write()
            except OSError as error:
                left.append(LeftAlone(change.file, str(error.strerror)))
                continue
            click.echo(f"{verb} {click.format_filename(change.file)}")
        done.append(change.file)

    for file in () if undo else done:
        for warning in _blockers(file):
            click.echo(warning, err=True)
    for item in left:
        click.echo(f"{item.file}: left alone: {item.reason}.", err=True)
    rest = f"; left {len(left):,} alone" if left else ""
    click.echo(f"{verb} {count(len(done), 'file')} of {len(files):,}{rest}.", err=diff)
    return 1 if left else 0


def _blockers(file: Path) -> list[str]:
    module = read_module(file, file.resolve().parent)
    return [
        f"{file}:{finding.line}: warning: {finding.cause} {finding.fix}"
        for finding in (module.findings if module else ())
        if finding.status is Status.BLOCKED
    ]
