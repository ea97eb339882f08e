"""The consumer, and the bootsteps of its own that yours may name in `requires`."""

from shim.compat.worker.consumer.connection import Connection
from shim.compat.worker.consumer.consumer import Consumer
from shim.compat.worker.consumer.control import Control
from shim.compat.worker.consumer.events import Events
from shim.compat.worker.consumer.heart import Heart
from shim.compat.worker.consumer.mingle import Mingle
from shim.compat.worker.consumer.tasks import Tasks

__all__ = ("Connection", "Consumer", "Control", "Events", "Heart", "Mingle", "Tasks")
