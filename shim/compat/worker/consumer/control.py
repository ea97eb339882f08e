"""The `Control` bootstep."""

from shim.compat import bootsteps


class Control(bootsteps.Step):
    """The worker answers remote control before any consumer step starts."""
