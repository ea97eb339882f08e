"""What `shim route` and `shim drain` share."""

from typing import Any

from shim import ConfigError
from shim.cli.showing import load_subject


def load_with_tasks(app_path: str | None) -> Any:
    """A compat or bridged app with its task modules imported, as a worker has it."""
    if (app := load_subject(app_path).celery) is None:
        raise ConfigError(f"{app_path!r} is a native app, which has no Celery side. Name the Celery app.")
    return app
