"""The format of a worker's log."""

from shim.core.worker import json_logs

__all__ = ["json_logs"]
