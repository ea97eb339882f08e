"""`beat`."""

from typing import Any

import click

from shim.compat.bin.base import (
    CeleryDaemonCommand,
    app_of,
    apply_settings,
    as_daemon,
    daemon_options,
    handle_preload_options,
)


@click.command(cls=CeleryDaemonCommand)
@click.option("-s", "--schedule", help="The scheduler's file.")
@click.option("-S", "--scheduler", help="The scheduler's class.")
@click.option("--max-interval", type=float, help="The most seconds between looks at the schedule.")
@click.option(
    "--enable-remote-control/--no-enable-remote-control", "remote_control", default=None, help="Answer ping."
)
@click.option("-n", "--hostname", help="The name to answer ping with.")
@click.option("--detach", is_flag=True, help="Run in the background.")
@daemon_options
@click.pass_context
@handle_preload_options
def beat(ctx: click.Context, /, **options: Any) -> None:
    """Run the scheduler of periodic tasks."""
    app = app_of(ctx)
    apply_settings(ctx, "celery")
    with as_daemon(options):
        app.Beat(quiet=ctx.obj.quiet, no_color=ctx.obj.no_color, **options).run()
