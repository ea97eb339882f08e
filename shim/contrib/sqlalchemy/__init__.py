"""An outbox for SQLAlchemy: calls that are sent if and only if a transaction commits."""

from shim.contrib.sqlalchemy.outbox import Outbox

__all__ = ("Outbox",)
