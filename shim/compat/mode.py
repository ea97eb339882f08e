"""Which classes `shim.compat` gives: its own, or with SHIM_BRIDGE=1 real Celery's. It is fixed at import."""

import os
from functools import cache
from typing import Any

from shim.core.errors import ConfigError


@cache
def is_bridged() -> bool:
    given = os.environ.get("SHIM_BRIDGE", "").strip().lower()
    if given not in ("1", "true", "yes", "on", "", "0", "false", "no", "off"):
        raise ConfigError(f"SHIM_BRIDGE must be 1 for bridged mode, or 0 or unset, not {given!r}.")
    return given in ("1", "true", "yes", "on")


def choose(package: dict[str, Any]) -> None:
    """Called once, by `shim.compat` with its globals."""
    if is_bridged():
        from shim.bridge.names import redirect

        redirect(package)
    else:
        from shim.compat.handover.halves import watch_celery
        from shim.compat.table import explain_absences

        explain_absences()
        watch_celery()
