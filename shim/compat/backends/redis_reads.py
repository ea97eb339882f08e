"""The Redis backend's commands that are safe to repeat, sent as the queue sends its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import redis

from shim.compat.translate.errors import BrokerError
from shim.core import errors
from shim.core.outage import Refused
from shim.core.store import command

if TYPE_CHECKING:
    from shim.compat.backends.redis import RedisBackend

_CLIENT_HOOKS = ("redis", "client", "_create_client", "_get_client", "_get_pool")


class Unreachable(BrokerError, redis.ConnectionError, redis.TimeoutError):
    """Also the errors that a Celery program catches around its results."""


class Denied(errors.AccessDenied, redis.AuthenticationError):
    pass


def has_own_client(backend: RedisBackend) -> bool:
    """Whether an application supplies the client, and with it the rules for trying again."""
    foreign = [base for base in type(backend).__mro__ if not base.__module__.startswith("shim.")]
    overrides = any(hook in vars(base) for base in foreign for hook in _CLIENT_HOOKS)
    return overrides or backend.ConnectionPool is not redis.ConnectionPool


def ask(backend: RedisBackend, *args: Any) -> Any:
    """A lost reply is asked for again, and an outage is reported within seconds."""
    if backend._has_own_client:
        return backend._command(*args)
    try:
        return backend._store.run(command(*args))
    except Refused as error:
        raise redis.ResponseError(*error.args) from None
    except errors.AccessDenied as error:
        raise Denied(*error.args) from None
    except errors.BrokerError as error:
        raise Unreachable(*error.args) from None
