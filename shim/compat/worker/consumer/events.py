"""The `Events` bootstep."""

from shim.compat import bootsteps


class Events(bootsteps.Step):
    """`consumer.event_dispatcher` is there from the start."""
