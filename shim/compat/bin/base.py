"""What Celery's commands share. Applications build commands of their own from these."""

from __future__ import annotations

import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

import click
from kombu.exceptions import SerializerNotInstalled

from shim.compat import platforms, signals
from shim.compat._state import get_current_app
from shim.compat.exceptions import ImproperlyConfigured, SecurityError
from shim.compat.utils.log import mlevel
from shim.compat.utils.nodenames import node_format
from shim.core.errors import BrokerError, ShimError
from shim.launch import command_line

if TYPE_CHECKING:
    from shim.compat.app.base import Celery

F = TypeVar("F", bound=Callable[..., Any])


class CLIContext:
    """`ctx.obj`."""

    def __init__(
        self, app: Celery | None, no_color: bool = False, workdir: str | None = None, quiet: bool = False
    ) -> None:
        self.app = app or get_current_app()
        self.no_color, self.workdir, self.quiet = no_color, workdir, quiet

    def style(self, message: str, **kwargs: Any) -> str:
        return message if self.no_color else click.style(message, **kwargs)

    def echo(self, message: object = None, **kwargs: Any) -> None:
        click.echo(message, **kwargs)

    def secho(self, message: str = "", err: bool = False, **kwargs: Any) -> None:
        click.echo(self.style(message, **kwargs), err=err)

    def error(self, message: str = "", **kwargs: Any) -> None:
        self.secho(message, err=True, **kwargs)


def app_of(ctx: click.Context) -> Celery:
    """click leaves `ctx.obj` untyped."""
    context: CLIContext = ctx.obj
    return context.app


class Unavailable(click.ClickException):
    exit_code = platforms.EX_UNAVAILABLE


class CeleryOption(click.Option):
    def __init__(self, *args: Any, help_group: str | None = None, **kwargs: Any) -> None:
        self.help_group = help_group
        super().__init__(*args, **kwargs)


class CeleryCommand(click.Command):
    """It reports an error of configuration or connection in one line, with no traceback."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if ctx.parent and any(error.option_name in option.opts for option in ctx.parent.command.params):
                ctx.fail(
                    f"{error.option_name} goes before the command: shim {error.option_name} ... {self.name}"
                )
            raise

    def invoke(self, ctx: click.Context) -> object:
        with reported():
            return super().invoke(ctx)


class CeleryDaemonCommand(CeleryCommand):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Settings may follow `--`, as in `-- worker.concurrency=4`."""
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["settings"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def apply_settings(ctx: click.Context, namespace: str) -> None:
    """Give the app the settings that followed `--`."""
    if not ctx.meta["settings"]:
        return
    app = app_of(ctx)
    try:
        app.config_from_cmdline(ctx.meta["settings"], namespace)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except (ShimError, ImproperlyConfigured, SecurityError, SerializerNotInstalled) as error:
        raise (Unavailable if isinstance(error, BrokerError) else click.ClickException)(str(error)) from None


class Parsed(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value.strip()) if isinstance(value, str) else value
        except (ValueError, KeyError):
            self.fail(f"{value!r} is not a valid {self.name}.", param, ctx)


def _json(kind: type) -> Callable[[str], object]:
    def parse(text: str) -> object:
        if not isinstance(value := json.loads(text), kind):
            raise ValueError(text)
        return value

    return parse


def _seconds_or_moment(text: str) -> float | datetime:
    try:
        return float(text)
    except ValueError:
        return datetime.fromisoformat(text)


def _level(text: str) -> int:
    if not isinstance(level := mlevel(int(text) if text.isdecimal() else text.upper()), int):
        raise ValueError(text)
    return level


COMMA_SEPARATED_LIST = Parsed("list", lambda text: [name.strip() for name in text.split(",") if name.strip()])
JSON_ARRAY = Parsed("JSON array", _json(list))
JSON_OBJECT = Parsed("JSON object", _json(dict))
ISO8601 = Parsed("ISO time", datetime.fromisoformat)
ISO8601_OR_FLOAT = Parsed("ISO time or seconds", _seconds_or_moment)
LOG_LEVEL = Parsed("level", _level)
_UMASK = Parsed("umask, such as 027", lambda text: int(text, 8 if text.startswith("0") else 10))


def daemon_options(command: F) -> F:
    for option in (
        click.option(
            "-l",
            "--loglevel",
            type=LOG_LEVEL,
            default="WARNING",
            help="DEBUG, INFO, WARNING, ERROR or CRITICAL.",
        ),
        click.option("-f", "--logfile", help="Log here, and not to stderr."),
        click.option("--pidfile", help="Keep the process id here, and refuse to start twice."),
        click.option("--uid", help="Become this user."),
        click.option("--gid", help="Become this group."),
        click.option("--umask", type=_UMASK, help="The umask, once detached."),
        click.option("--executable", help="The Python to run with, once detached."),
    ):
        command = option(command)
    return command


@contextmanager
def as_daemon(options: dict[str, Any], hostname: str = "") -> Iterator[None]:
    """Act on the options of `daemon_options`, and on `--detach`."""
    uid, gid, executable = options.pop("uid"), options.pop("gid"), options.get("executable")
    if options.get("detach") and executable and os.path.abspath(executable) != sys.executable:
        os.execv(executable, [executable, *command_line("--executable")[1:]])
    logfile = options["logfile"] and node_format(options["logfile"], hostname)
    _become(uid, gid)
    for flag, path in (("--logfile", logfile), ("--pidfile", options["pidfile"])):
        if path and not os.access(path if os.path.exists(path) else os.path.dirname(path) or ".", os.W_OK):
            raise click.UsageError(f"Cannot write the {flag} {path}. Create its folder, or give access.")
    if options.get("detach"):
        with platforms.detached(logfile, options["pidfile"], umask=options["umask"]):
            try:
                yield
            except Exception:
                with open(logfile or os.devnull, "a", encoding="utf-8") as log:  # There is no stderr now.
                    traceback.print_exc(file=log)
                raise
    else:
        yield


def _become(uid: str | None, gid: str | None) -> None:
    try:
        platforms.maybe_drop_privileges(uid or None, gid)
    except KeyError as error:
        raise click.UsageError(f"There is no user or group for --uid or --gid: {error.args[0]}") from None
    except PermissionError:
        raise click.UsageError("Only root can change user or group. Leave out --uid and --gid.") from None


def handle_preload_options(command: F) -> F:
    """Send `user_preload_options` with the values of the app's own options."""

    @wraps(command)
    def run(ctx: click.Context, *args: object, **kwargs: object) -> object:
        app = app_of(ctx)
        if preload := app.user_options["preload"]:
            values = {option.name: kwargs.pop(option.name, None) for option in preload}
            signals.user_preload_options.send(sender=command, app=app, options=values)
        return command(ctx, *args, **kwargs)

    return run  # type: ignore[return-value]
