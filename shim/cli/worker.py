"""`shim worker` for a native app."""

import argparse
import logging
import os
import socket
from typing import Any, NoReturn

import shim
from shim.cli import worker_flags
from shim.cli.apps import load_native
from shim.core.interface.aio import CONCURRENCY, WorkerSettings, launch

_LEVELS = ("debug", "info", "warning", "error", "critical")


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str) -> None:
        self._flags: list[str] = []
        super().__init__(prog, description=description, allow_abbrev=False)

    def add_argument(self, *flags: str, **options: Any) -> argparse.Action:
        self._flags += flags
        return super().add_argument(*flags, **options)

    def error(self, message: str) -> NoReturn:
        import difflib

        if message.startswith("unrecognized"):
            flag = message.partition(": ")[2].split()[0].partition("=")[0]
            close = difflib.get_close_matches(flag, self._flags, 1)
            message += f". Did you mean {close[0]}?" if close else ""
        super().error(message)


def _positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _names(text: str) -> list[str]:
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise argparse.ArgumentTypeError("give one or more queue names, separated by commas")
    return names


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="shim -A APP worker", description="Run a native app's jobs.")
    add = parser.add_argument
    add(
        "-c",
        "--concurrency",
        type=_positive,
        help=f"jobs at once in each worker (default: {CONCURRENCY}, or the number of CPUs with -P prefork)",
    )
    add("-Q", "--queues", type=_names, action="extend", help="a,b (default: all that the tasks name)")
    add("-n", "--name", "--hostname", help="the start of the worker's id; %%h is the host's name")
    add("-l", "--loglevel", type=str.lower, choices=_LEVELS, default="warning")
    add(
        "-P",
        "--pool",
        choices=("asyncio", "prefork"),
        default="asyncio",
        help="prefork: a process for each job",
    )
    add("--workers", type=_positive, default=1, help="how many asyncio worker processes")
    add("--burst", action="store_true", help="exit once the queues are drained")
    add("--lease", type=float, help="seconds of silence after which others recover its jobs (default 15)")
    worker_flags.add_to(parser)
    add("--no-control", dest="control", action="store_false", help="do not answer idle() or stop()")
    return parser


def main(argv: list[str], app_path: str | None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if options.pool == "prefork" and options.workers > 1:
        parser.error("--workers is for the asyncio pool. Give prefork its number of processes with -c")
    app = load_native(app_path)
    name = options.name and options.name.replace("%h", socket.gethostname())
    queues = options.queues or ()
    settings = WorkerSettings(
        queues, options.concurrency, name, options.burst, options.lease, options.control, grace=options.grace
    )
    settings.stuck_after = options.stuck_after
    if options.health_port is not None:
        from shim.core.interface.health import open_port

        settings.health = open_port(options.health_port, options.health_host)
    elif options.health_host is not None:
        parser.error("--health-host needs --health-port")
    settings.lease_seconds()  # A bad one is refused once, and not by each child.
    settings.grace_seconds()
    settings.stuck_seconds()
    _set_up_logging(options.loglevel.upper())
    if options.log_format == "json":
        from shim.core.interface.logs import json_logs

        logging.captureWarnings(True)
        json_logs.format_handlers()
    print(_banner(app, settings, options), flush=True)
    if options.pool == "prefork":
        return _run_prefork(app, settings)
    if options.workers == 1:
        return launch.run_worker(app, settings)
    return launch.run_workers(app, settings, options.workers)


def _run_prefork(app: shim.App, settings: WorkerSettings) -> int:
    from shim.core.interface.pools import Supervisor

    supervisor = Supervisor(app, settings)
    launch.log_as(supervisor.upkeep)
    launch.on_stop_signals(supervisor.stop)
    supervisor.upkeep.keeper.adopt_process()
    supervisor.run(on_ready=lambda: launch.announce(supervisor.upkeep))
    return 0


def _set_up_logging(level: str) -> None:
    """Handlers that the app has set up stay as they are."""
    if not logging.getLogger().handlers:
        handler = logging.StreamHandler()
        handler.addFilter(launch.add_worker_id)
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s [%(worker)s] %(message)s"))
        logging.basicConfig(level=level, handlers=[handler])
    logging.getLogger("shim").setLevel(level)


def _banner(app: shim.App, settings: WorkerSettings, options: argparse.Namespace) -> str:
    at_once = settings.slots(CONCURRENCY if options.pool == "asyncio" else os.cpu_count() or 1)
    return (
        f"shim {shim.__version__}: namespace {app.namespace} at {app.store.address}\n"
        f"  queues   {', '.join(settings.served(app))}\n"
        f"  workers  {options.workers} {options.pool}, {at_once} jobs at once\n"
        f"  tasks    {len(app.tasks) - 1}"
    )
