"""A typed Redis task queue. Celery's API on top of it is in `shim.compat`."""

from shim.core.errors import (
    BrokerError,
    ConfigError,
    DeadlineExceeded,
    DuplicateTaskError,
    IdleUnavailable,
    JobFailed,
    PayloadError,
    ResultTimeout,
    ShimError,
)

__version__ = "0.1.0"
