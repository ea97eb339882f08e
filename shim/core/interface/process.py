"""Keeping locks and sockets fit for use across a fork or monkey-patching."""

from shim.core.process import PerProcess, reentrant_lock

__all__ = ["PerProcess", "reentrant_lock"]
