"""The slot of the pool that shares an event loop. It stands apart, so that other pools do not load it."""

from shim.core.worker.pool.asyncio_slot import AsyncioSlot

__all__ = ["AsyncioSlot"]
