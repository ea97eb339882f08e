"""Which of the apps on one Redis hear each other. Celery tells them apart by the names of its exchanges.

Each scope is "" under Celery's defaults.
"""

from collections.abc import Iterable, Mapping

from shim.core.errors import ConfigError
from shim.interop import redis_url
from shim.interop.protocols import CeleryConf


def control(conf: CeleryConf) -> str:
    """Remote commands and revokes stay within it, and so do beat's runs."""
    return _scope(conf, conf.get("control_exchange"), "celery")


def events_topic(conf: CeleryConf) -> str:
    return within(_scope(conf, conf.get("event_exchange"), "celeryev"), "events")


def roster_info(conf: CeleryConf) -> dict[str, object]:
    """What a worker tells the fleet. Its broker's key prefix is there only if the queue does not use it."""
    return {"control": control(conf), "broker_prefix": redis_url.unused_key_prefix(conf)}


def hears(conf: CeleryConf, worker: Mapping[str, object]) -> bool:
    """A worker that names no scope, such as a native one, is in all of them."""
    return worker.get("control") in (None, control(conf))


def require_apart(conf: CeleryConf, workers: Iterable[Mapping[str, object]]) -> None:
    """`global_keyprefix` kept two apps' queues apart on their broker, and does not reach a `SHIM_URL`."""
    ours = redis_url.unused_key_prefix(conf)
    if ours is None or conf.get("shim_namespace"):
        return
    for worker in workers:
        if (theirs := worker.get("broker_prefix")) not in (None, ours):
            raise ConfigError(
                f"This app's global_keyprefix is {ours!r}, and that of the worker {worker['name']} is "
                f"{theirs!r}. It does not apply to SHIM_URL, so they would take each other's jobs. Give each "
                'app its own shim_namespace. If they are one app, set shim_namespace to "default".'
            )


def within(scope: str, name: str) -> str:
    """The scope's own table or topic of that name."""
    return f"{name}:{scope}" if scope else name


def _scope(conf: CeleryConf, exchange: str | None, default: str) -> str:
    prefix = (conf.broker_transport_options or {}).get("fanout_prefix")
    if isinstance(prefix, str) and prefix not in ("", "/{db}."):
        return f"{prefix}{exchange or default}"
    return exchange if exchange and exchange != default else ""
