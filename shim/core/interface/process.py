"""Keeping locks and sockets fit for use across a fork or monkey-patching."""

from shim.core.process import Inbox, PerProcess, new_inbox, reentrant_lock

__all__ = ["Inbox", "PerProcess", "new_inbox", "reentrant_lock"]
