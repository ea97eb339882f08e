"""The flags that both modes add to Celery's `worker` for running it as a service."""

from typing import Any

import click

from shim.core.errors import ConfigError


def options() -> list[click.Option]:
    formats = click.Choice(("text", "json"), case_sensitive=False)
    return [
        click.Option(["--health-port"], type=int, help="Serve /live, /ready and /metrics on this port."),
        click.Option(["--health-host"], help="The address of that port. By default, all."),
        click.Option(["--stuck-after"], type=float, help="Seconds until /live fails. By default, the lease."),
        click.Option(["--log-format"], type=formats, help="With json, log one object a line."),
        click.Option(["--reload"], is_flag=True, help="Restart when the code changes, for development."),
    ]


def reload_if_asked(given: dict[str, Any]) -> None:
    """The `shim` command has acted on the flag already, so this is for programs that embed the commands."""
    if given.pop("reload"):
        from shim import reload

        try:
            raise SystemExit(reload.run(None, given["grace"], given["detach"]))
        except ConfigError as error:
            raise click.UsageError(str(error)) from None
