"""The flags of every kind of worker that take effect before the app is imported."""

import argparse
import sys


def add_to(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--grace", type=float, help="seconds that running jobs get after SIGTERM (default: no limit)")
    add("--health-port", type=int, metavar="PORT", help="serve /live, /ready and /metrics")
    add("--health-host", metavar="ADDRESS", help="the address of that port (default: all)")
    add("--stuck-after", type=float, metavar="SECONDS", help="when /live fails (default: the lease)")
    add("--log-format", type=str.lower, choices=("text", "json"), help="json: one object a line")
    add("--reload", action="store_true", help="restart when the code changes, for development")


def names_green_pool(arguments: list[str]) -> bool:
    has_pool = any(argument.startswith(("-P", "--pool")) for argument in arguments)
    return has_pool and any(argument.endswith(("gevent", "eventlet")) for argument in arguments)


def apply_early(arguments: list[str], app_path: str | None) -> int | None:
    """Returns an exit code if that was all there was to do. A mistake is left for the worker's own parser."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    add_to(parser)
    try:
        options, others = parser.parse_known_args(arguments)
    except argparse.ArgumentError:
        return None
    if {"-h", "--help"} & {*others}:
        return None
    detach = bool({"-D", "--detach"} & {*others})
    if options.log_format == "json":
        from shim.core.interface.logs import json_logs

        json_logs.turn_on()
    if options.reload:
        from shim import reload

        return reload.run(app_path, options.grace, detach)
    # The port would close again as the command moves to the background, or starts over for gevent.
    starts_over = detach or (names_green_pool(arguments) and "gevent.monkey" not in sys.modules)
    if options.health_port is not None and not starts_over:
        from shim.core.interface.health import open_port

        open_port(options.health_port, options.health_host)
    return None
