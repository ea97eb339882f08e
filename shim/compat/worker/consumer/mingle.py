"""The `Mingle` bootstep."""

from shim.compat import bootsteps


class Mingle(bootsteps.Step):
    """Revokes are in Redis, so a worker has nothing to learn from the others."""
