"""The `shim` command. It finds the command's name, and imports only what that command runs."""

import argparse
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec

import shim
from shim.cli import default_alias, worker_flags
from shim.cli.apps import load_app
from shim.launch import export_flags, is_switched_on

# These are shim's own commands. Any other name goes to Celery's group.
COMMANDS = {
    "worker": "run jobs, for a native or a compat app",
    "status": "show queues and workers; the exit code suits a health probe",
    "jobs": "find and show jobs",
    "dead": "list, group, replay and discard dead letters",
    "pause": "keep workers from starting a queue's jobs",
    "resume": "let them start a paused queue's jobs again",
    "outbox": "list the outbox's rows, and retry or discard them",
    "doctor": "check Redis, the queues and the settings",
    "dashboard": "serve the web dashboard",
    "scan": "report what a codebase uses of Celery, and what blocks each module",
    "parity": "run your tests on Celery and on shim, and list those that differ",
    "swap": "rewrite Celery imports, or undo that",
    "route": "show or change which side runs a task",
    "rollout": "move tasks to shim step by step, and back if they do worse",
    "drain": "move what is left in Celery's queues",
    "exec": "run a program with `celery` meaning shim.compat, or with its apps bridged",
}
_WITHOUT_AN_APP = ("exec", "parity", "scan", "swap")


def _parser() -> argparse.ArgumentParser:
    own = "\n".join(f"  {name:<11}{summary}" for name, summary in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="shim",
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog=f"commands:\n{own}\n\nA compat app also has Celery's: beat, inspect, control, call, result, "
        "purge, shell and report.",
    )
    parser.add_argument(
        "-A", "--app", default=os.environ.get("CELERY_APP"), help="module or module:attribute"
    )
    parser.add_argument("--workdir", help="change to this folder first")
    parser.add_argument("--version", action="version", version=f"shim {shim.__version__}")
    celery = parser.add_argument_group("for a compat app")
    for flags in (("-b", "--broker"), ("--result-backend",), ("--loader",), ("--config",)):
        celery.add_argument(*flags)
    celery.add_argument("--skip-checks", action="store_const", const="true")
    celery.add_argument("-C", "--no-color", action="store_true")
    celery.add_argument("-q", "--quiet", action="store_true")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="a command and its arguments")
    return parser


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    options, unknown = parser.parse_known_args(argv)
    if not options.command and not unknown:
        parser.print_help()
        return 2
    try:
        # A program that passes its own arguments has made its own imports.
        if argv is None and options.command and options.command[0] not in _WITHOUT_AN_APP:
            default_alias.offer()
        return _run(options, unknown)
    except shim.ShimError as error:
        print(f"shim: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130


def _run(options: argparse.Namespace, unknown: list[str]) -> int:
    if options.workdir:
        if not os.path.isdir(options.workdir):
            raise shim.ConfigError(f"--workdir {options.workdir!r} is not a folder.")
        os.chdir(options.workdir)
    export_flags(vars(options))
    name, *arguments = options.command or [""]
    if name == "worker" and (code := worker_flags.apply_early(arguments, options.app)) is not None:
        return code
    if name not in _WITHOUT_AN_APP and is_switched_on("SHIM_BRIDGE"):
        _bridge_every_app()
    with _named_celery(name in ("worker", "beat")):
        if name not in COMMANDS or unknown or (name == "worker" and not _is_native(options.app, arguments)):
            from shim.cli import celery_commands

            flags = [f"--{flag.replace('_', '-')}" for flag in ("no_color", "quiet") if vars(options)[flag]]
            return celery_commands.main([*unknown, *flags, *options.command], options.app, COMMANDS)
    return _load_command(name)(arguments, options.app)


def _load_command(name: str) -> Callable[[list[str], str | None], int]:
    match name:
        case "worker":
            from shim.cli.worker import main
        case "status":
            from shim.cli.status import main
        case "jobs":
            from shim.cli.jobs import main
        case "dead":
            from shim.cli.dead import main
        case "pause" | "resume":
            from shim.cli import pause

            return partial(pause.main, name)
        case "outbox":
            from shim.cli.outbox import main
        case "doctor":
            from shim.cli.doctor import main
        case "dashboard":
            from shim.cli.dashboard import main
        case "scan":
            from shim.cli.scan import main
        case "parity":
            from shim.cli.parity import main
        case "swap":
            from shim.cli.swap import main
        case "route":
            from shim.cli.route import main
        case "rollout":
            from shim.cli.rollout import main
        case "drain":
            from shim.cli.drain import main
        case "exec":
            from shim.cli.exec import main
    return main


@contextmanager
def _named_celery(wanted: bool) -> Iterator[None]:
    """Projects' settings tell a worker from a web process by `sys.argv[0].endswith("celery")`."""
    program = sys.argv[0]
    if wanted:
        sys.argv[0] = os.path.join(program, "celery")
    try:
        yield
    finally:
        sys.argv[0] = program


def _bridge_every_app() -> None:
    if sys.modules.get("celery") or find_spec("celery"):  # A native app does without it.
        from shim.bridge.patches.every_app import attach_on_creation

        attach_on_creation(importlib.import_module("celery").Celery)


def _is_native(app_path: str | None, arguments: list[str]) -> bool:
    # A green pool patches the standard library before the app is imported, and only compat has one.
    if worker_flags.names_green_pool(arguments):
        return False
    return app_path is not None and isinstance(load_app(app_path), shim.App)
