"""What a worker does with a job of the kind `celery`."""

from shim.compat.app.running.runner import Runner

__all__ = ("Runner",)
