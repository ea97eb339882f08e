"""The core `App` beneath a `Celery`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shim.compat.table import check_settings
from shim.compat.translate import connection

if TYPE_CHECKING:
    from shim.compat.app.base import Celery
    from shim.core.app import App


def native_app(app: Celery) -> App:
    from shim.core.app import App

    check_settings(app.conf)
    native = App(connection.address(app.conf), **connection.app_options(app.conf))
    return native
