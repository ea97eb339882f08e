"""Celery's commands in bridged mode. They are Celery's own, but that `worker` runs on the core."""

from typing import Any

from shim.bridge.names import require_celery
from shim.core.errors import ConfigError


def require_joined(app: Any) -> None:
    if not hasattr(app, "shim_bridge"):
        raise ConfigError(
            "The app is not bridged. Swap the import in its module, to `from shim.compat import Celery`, "
            "or call shim.bridge.attach(app)."
        )


def main(argv: list[str], app_path: str | None) -> int:
    require_celery()
    import click
    from celery.bin import worker as worker_command
    from celery.bin.celery import celery

    if "multi" in argv[:3]:
        raise ConfigError(
            "In bridged mode `multi` would start Celery's workers. Start each of shim's with "
            "`shim -A APP worker --detach` until SHIM_BRIDGE is unset."
        )
    start_worker, detach = worker_command.worker.callback, worker_command.detach

    def start_on_core(**options: Any) -> Any:
        from shim.bridge.worker import Worker

        app = click.get_current_context().obj.app
        require_joined(app)
        app.Worker = app.subclass_with_self(Worker)
        return start_worker(**options)

    worker_command.worker.callback = start_on_core
    worker_command.worker.params.append(
        click.Option(["--burst"], is_flag=True, help="Exit once the queues are empty.")
    )
    worker_command.detach = lambda path, args, **options: detach(path, ["-m", "shim", *args[2:]], **options)
    try:
        celery.main(["-A", app_path, *argv] if app_path else argv, "shim", auto_envvar_prefix="CELERY")
    except SystemExit as end:
        return end.code if isinstance(end.code, int) else int(end.code is not None)
    return 0
