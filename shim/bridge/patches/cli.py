"""Celery's commands in bridged mode. They are Celery's own, except that their workers run on the core."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from shim.bridge import attach
from shim.bridge.patches.imports import require_celery
from shim.core.interface.queue import transitions

if TYPE_CHECKING:
    from celery import Celery


def main(argv: list[str], app_path: str | None) -> int:
    require_celery()
    from celery.bin.celery import celery

    move_to_core()
    _detach_as_shim()
    try:
        celery.main(["-A", app_path, *argv] if app_path else argv, "shim", auto_envvar_prefix="CELERY")
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else int(end.code is not None)
    return 0


@functools.cache
def move_to_core() -> None:
    """From now on, Celery's commands in this process are shim's."""
    _run_workers_on_core()
    _have_multi_start_shim()
    _purge_both_sides()


def _joined_app() -> Celery:
    import click

    return attach(click.get_current_context().obj.app)


def _run_workers_on_core() -> None:
    import click
    from celery.bin import worker as command

    from shim.bridge.patches.pool import add_alias
    from shim.interop.worker import service_flags

    add_alias()
    command.WORKERS_POOL.choices = (*command.WORKERS_POOL.choices, "asyncio")
    start_worker = command.worker.callback

    def start_on_core(**options: object) -> object:
        from shim.bridge.patches.install import use_shims_worker

        service_flags.reload_if_asked(options)
        use_shims_worker(_joined_app())
        return start_worker(**options)

    command.worker.callback = start_on_core
    command.worker.params += [
        click.Option(["--burst"], is_flag=True, help="Exit once the queues are empty."),
        click.Option(["--lease"], type=float, help="Seconds of silence after which others recover its jobs."),
        click.Option(["--grace"], type=float, help="Seconds that a warm shutdown waits for running jobs."),
        *service_flags.options(),
    ]


def _detach_as_shim() -> None:
    from celery.bin import worker as command

    detach = command.detach
    command.detach = lambda path, args, **options: detach(path, ["-m", "shim", *args[2:]], **options)


def _have_multi_start_shim() -> None:
    from celery.apps.multi import Node

    prepare = Node._prepare_argv

    def prepare_for_shim(node: Node) -> tuple[str, ...]:
        program, *flags = prepare(node)
        return (program.replace("-m celery", "-m shim", 1), *flags)

    Node._prepare_argv = prepare_for_shim


def _purge_both_sides() -> None:
    import click
    from celery.bin.purge import purge

    purge_celery = purge.callback

    def purge_both(**options: Any) -> None:
        app = _joined_app()
        purge_celery(**options)  # It asks first, and a forwarder may be moving its messages to the core.
        names = {*(options["queues"] or app.amqp.queues)} - {*(options["exclude_queues"] or ())}
        click.echo(f"Purged {app.native.store.run(transitions.purge(names))} jobs from shim's side.")

    purge.callback = purge_both
