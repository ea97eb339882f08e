"""The `Tasks` bootstep."""

from shim.compat import bootsteps


class Tasks(bootsteps.Step):
    """The worker takes jobs once every consumer step has started."""
