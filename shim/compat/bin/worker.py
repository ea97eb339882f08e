"""`worker`."""

from typing import Any

import click

from shim.compat.bin.base import (
    COMMA_SEPARATED_LIST,
    CeleryDaemonCommand,
    Parsed,
    app_of,
    apply_settings,
    as_daemon,
    daemon_options,
    handle_preload_options,
)
from shim.compat.utils.nodenames import default_nodename, host_format, node_format
from shim.interop.support import check_flag
from shim.interop.worker import service_flags
from shim.launch import start_again

_COUNT = click.IntRange(min=0)
_SECONDS = click.FloatRange(min=0)
_CONCURRENCY = Parsed("number", lambda text: "auto" if text.lower() == "auto" else int(text))
_MOOT = "Accepted, and not needed here."


@click.command(cls=CeleryDaemonCommand)
@click.option("-n", "--hostname", help="The worker's name, such as w1@%h.")
@click.option(
    "-c",
    "--concurrency",
    type=_CONCURRENCY,
    help="Jobs at once, or auto. By default, the number of CPUs, or 32 with -P asyncio.",
)
@click.option("-P", "--pool", help="prefork, solo, threads, gevent or asyncio.")
@click.option("-Q", "--queues", type=COMMA_SEPARATED_LIST, help="Serve only these queues.")
@click.option("-X", "--exclude-queues", type=COMMA_SEPARATED_LIST, help="Do not serve these queues.")
@click.option("-I", "--include", type=COMMA_SEPARATED_LIST, help="More modules to import.")
@click.option("--autoscale", metavar="MAX,MIN", help="Size the pool to the work.")
@click.option("--time-limit", type=_SECONDS, help="The hard limit of tasks without their own.")
@click.option("--soft-time-limit", type=_SECONDS, help="The soft limit of tasks without their own.")
@click.option("--max-tasks-per-child", type=_COUNT, help="Replace a child after this many jobs.")
@click.option("--max-memory-per-child", type=_COUNT, help="Replace a child that has used this many KiB.")
@click.option("-E", "--task-events", "--events", is_flag=True, default=None, help="Send task events.")
@click.option("--without-heartbeat", is_flag=True, help="Send no worker events.")
@click.option("--heartbeat-interval", type=_SECONDS, help="Seconds between heartbeat events.")
@click.option("--purge", "--discard", is_flag=True, help="First discard the jobs that are waiting.")
@click.option("--burst", is_flag=True, help="Exit once the queues are drained.")
@click.option("--lease", type=float, help="Seconds of silence after which others recover its jobs.")
@click.option("--grace", type=float, help="Seconds that a warm shutdown waits for running jobs.")
@click.option("-B", "--beat", is_flag=True, help="Also run the scheduler.")
@click.option("-s", "--schedule-filename", "--schedule", help="The scheduler's file.")
@click.option("--scheduler", help="The scheduler's class.")
@click.option("-D", "--detach", is_flag=True, help="Run in the background.")
@daemon_options
@click.option("--pool-start-method", help="Only fork.")
@click.option("-S", "--statedb", help=_MOOT)
@click.option("-O", "--optimization", type=click.Choice(("default", "fair")), help=_MOOT)
@click.option("--prefetch-multiplier", type=int, help=_MOOT)
@click.option("--disable-prefetch", is_flag=True, help=_MOOT)
@click.option("--without-gossip", is_flag=True, help=_MOOT)
@click.option("--without-mingle", is_flag=True, help=_MOOT)
@click.pass_context
@handle_preload_options
def worker(ctx: click.Context, /, hostname: str | None, **options: Any) -> None:
    """Run jobs."""
    service_flags.reload_if_asked(options)
    app = app_of(ctx)
    check_flag("worker", "--pool", options["pool"])
    apply_settings(ctx, "worker")
    try:
        hostname = host_format(default_nodename(hostname))
        options["pidfile"] = options["pidfile"] and node_format(options["pidfile"], hostname)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    with as_daemon(options, hostname):
        running = app.Worker(hostname=hostname, quiet=ctx.obj.quiet, no_color=ctx.obj.no_color, **options)
        running.start()
        if running.restart_wanted:
            start_again()
    ctx.exit(running.exitcode or 0)


worker.params += service_flags.options()
