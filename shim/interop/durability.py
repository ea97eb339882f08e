"""Calls do not move from a broker that survives a crash to a Redis that does not."""

import logging

from kombu.entity import TRANSIENT_DELIVERY_MODE, maybe_delivery_mode

from shim.core.errors import ConfigError
from shim.interop import redis_url
from shim.interop.backlog import sqs
from shim.interop.protocols import CeleryApp
from shim.launch import is_switched_on

OVERRIDE = "SHIM_ALLOW_DATA_LOSS"

log = logging.getLogger("shim.handover")


def require(app: CeleryApp) -> None:
    """Call it before a step that moves calls to shim."""
    if reason := refusal(app):
        raise ConfigError(reason)


def refusal(app: CeleryApp) -> str | None:
    """Why no more calls may move to shim, with the fix. It reads INFO, since hosted servers hide CONFIG."""
    if is_switched_on(OVERRIDE) or not _is_broker_durable(app):
        return None
    store = app.native.store
    store.greet()  # On a Cluster, this finds the node that holds the queue.
    info = store.server_info()
    copies = [info[name].strip() for name in ("aof_enabled", "connected_slaves") if name in info]
    if not copies:  # Such services usually keep copies of their own.
        log.warning(
            "Redis at %s does not say whether it has an append-only file or a replica. Check that it does.",
            store.address,
        )
    if set(copies) != {"0"}:
        return None
    return (
        f"Redis at {store.address} has neither an append-only file nor a replica, so a crash would lose "
        "calls that Celery's broker keeps. Set `appendonly yes` or add a replica, "
        f"or accept the risk with {OVERRIDE}=1."
    )


def _is_broker_durable(app: CeleryApp) -> bool:
    url = redis_url.broker_url(app.conf)
    if not url or redis_url.is_redis(url) or redis_url.scheme(url) == "memory":
        return False
    is_transient = maybe_delivery_mode(app.conf.task_default_delivery_mode) == TRANSIENT_DELIVERY_MODE
    return (not is_transient and any(queue.durable for queue in app.amqp.queues.values())) or sqs.is_sqs(app)
