"""`app.control`: questions and commands for workers."""

from shim.compat.app.control.control import Control
from shim.compat.app.control.inspect import Inspect, flatten_reply

__all__ = ("Control", "Inspect", "flatten_reply")
