"""A worker's health port. It stands apart, so that a worker without one does not load it."""

from shim.core.worker.health.port import HealthPort, open_port

__all__ = ["HealthPort", "open_port"]
