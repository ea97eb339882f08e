"""Celery's old `registry` module, which OpenTelemetry's instrumentation still reads."""

from typing import Any

from shim.compat._state import get_current_app
from shim.compat.local import Proxy

tasks: Any = Proxy(lambda: get_current_app().tasks)
