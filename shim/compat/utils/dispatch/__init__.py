"""Publish and subscribe within one process."""

from shim.compat.utils.dispatch.signal import Signal

__all__ = ["Signal"]
