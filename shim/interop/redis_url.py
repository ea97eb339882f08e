"""From Celery's broker settings to the core's Redis."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal
from urllib.parse import SplitResult, parse_qsl, quote, urlencode, urlsplit

from shim.core.errors import ConfigError
from shim.core.interface.queue import Location, Store, check_text
from shim.core.interface.redis import Address, is_option
from shim.interop import retention
from shim.interop.protocols import CeleryConf

log = logging.getLogger("shim")

_REDIS = {
    "redis",
    "rediss",
    "redis+socket",
    "socket",
    "unix",
    "sentinel",
    "redis+sentinel",
    "rediss+sentinel",
}
_DEFAULT_CONNECTION_TIMEOUT = 4
_KOMBU_NAMES = {"virtual_host": "db", "connect_timeout": "socket_connect_timeout"}
_QueueOrder = Literal["in turn", "as listed", "by name"]
_QUEUE_ORDERS: dict[str, _QueueOrder] = {
    "round_robin": "in turn",
    "priority": "as listed",
    "sorted": "by name",
}


def _truth(value: object) -> bool:
    return value.strip().lower() in ("true", "yes", "on", "1") if isinstance(value, str) else bool(value)


_TRANSPORT_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "socket_timeout": float,
    "socket_connect_timeout": float,
    "socket_keepalive": _truth,
    "socket_keepalive_options": dict,
    "client_name": str,
    "sentinel_kwargs": dict,
    "min_other_sentinels": int,
    "credential_provider": lambda provider: provider,
}


def _text(url: object) -> str:
    return (";".join(url) if isinstance(url, (list, tuple)) else str(url or "")).strip()


def broker_url(conf: CeleryConf) -> str:
    """The broker that Celery would send to, or "" when none is set."""
    url = _text(conf.broker_write_url or conf.broker_url)
    transport = conf.get("broker_transport")
    return f"{transport}://{url}" if isinstance(transport, str) and "://" not in url else url


def scheme(url: str) -> str:
    return url.partition("://")[0].lower() if "://" in url else ""


def is_redis(url: str) -> bool:
    return scheme(url) in _REDIS


def _own_url(conf: CeleryConf) -> str:
    return _text(os.environ.get("SHIM_URL")) or _text(conf.get("shim_url"))


def _uses_broker(conf: CeleryConf) -> bool:
    """The broker's SSL and transport options describe that server, and no other."""
    return _own_url(conf) in ("", broker_url(conf))


def unused_key_prefix(conf: CeleryConf) -> str | None:
    """The `global_keyprefix` of a Redis broker that does not hold the queue. Otherwise None."""
    if _uses_broker(conf) or not is_redis(broker_url(conf)):
        return None
    return str((conf.broker_transport_options or {}).get("global_keyprefix") or "")


def core_url(conf: CeleryConf) -> str:
    """The queue's URL, as the core spells it: `SHIM_URL`, else a Redis `broker_url`."""
    return _respelt_broker(conf) if _uses_broker(conf) else _own_url(conf)


def _respelt_broker(conf: CeleryConf) -> str:
    url = broker_url(conf)
    if scheme(url) == "memory":
        return "memory://celery"  # Like kombu's, it is one broker for the whole process.
    if not is_redis(url):
        found = f"broker_url is {scheme(url)}://" if scheme(url) else "broker_url is not set to a URL"
        raise ConfigError(
            f"shim keeps its queue in Redis, but {found}. Set broker_url or SHIM_URL to a Redis URL such as "
            "redis://localhost:6379/0, or to memory:// in tests. For other brokers, see migration_guide/."
        )
    if _text(conf.broker_read_url) not in ("", _text(conf.broker_write_url)):
        raise ConfigError(
            "broker_read_url and broker_write_url differ. Set SHIM_URL to the queue's one Redis."
        )
    try:
        return _respell(url, conf)
    except ConfigError:
        raise
    except ValueError:  # Its message may quote a password.
        raise ConfigError(
            "broker_url has a host or port that is not valid. Percent-encode any / ? # or @ in a password."
        ) from None


def _respell(url: str, conf: CeleryConf) -> str:
    kind = scheme(url)
    if kind.endswith("+sentinel"):
        return url
    # A semicolon may also be part of a password.
    parts = re.split(r"[;\s]*;\s*(?=[\w+]+://)", url.rstrip("; "))
    servers = [urlsplit(part.strip()) for part in dict.fromkeys(parts)]
    first = servers[0]
    login = first.netloc.rpartition("@")[0] or _login(conf)
    login += "@" if login else ""
    query = _query(first.query)
    if kind in ("redis+socket", "socket", "unix"):
        return f"unix://{login}{first.path}?{query}"

    # To kombu, any ssl_ option in the URL asks for TLS.
    has_tls_option = any(name.startswith("ssl_") for name, _ in parse_qsl(query))
    tls = "rediss" if kind == "rediss" or has_tls_option or _truth(conf.broker_use_ssl) else "redis"
    db = first.path.strip("/") or str(conf.get("broker_vhost") or "").strip("/") or "0"
    rest = f"{db}?{query}".removesuffix("?") + (f"#{first.fragment}" if first.fragment else "")
    if kind == "sentinel":
        master = (conf.broker_transport_options or {}).get("master_name")
        if not master:
            raise ConfigError('A sentinel:// broker_url needs "master_name" in broker_transport_options.')
        hosts = ",".join(_host(server, 26379) for server in servers)
        return f"{tls}+sentinel://{login}{hosts}/{quote(master, safe='')}/{rest}"
    if len(servers) > 1:
        raise ConfigError(
            "broker_url lists several Redis servers, which would split the queue between them. "
            "Give one, or use sentinel:// for failover."
        )
    return f"{tls}://{login}{_host(first, conf.get('broker_port') or 6379)}/{rest}"


def _query(query: str) -> str:
    """kombu passes over the options that it does not know, so a URL that a cache shares may have any."""
    if "@" in query or not re.fullmatch(r"(\w+=[^&]*&?)*", query):
        # It may be the rest of a password, which the core refuses without quoting it.
        return query
    options = {}
    for given, value in parse_qsl(query):
        name = _KOMBU_NAMES.get(given, given)
        if is_option(name) or name.startswith("ssl_"):
            options[name] = value.strip("/") if name == "db" else value
        else:
            _warn_of_option(given)
    return urlencode(options)


@cache
def _warn_of_option(name: str) -> None:
    log.warning("broker_url has the option %r, which has no effect on the queue. Remove it.", name)


def _login(conf: CeleryConf) -> str:
    user, password = (quote(conf.get(name) or "", safe="") for name in ("broker_user", "broker_password"))
    return f"{user}:{password}" if password else user


def _host(server: SplitResult, default_port: int | str) -> str:
    host = server.hostname or "localhost"
    return f"{f'[{host}]' if ':' in host else host}:{server.port or default_port}"


def address(conf: CeleryConf) -> Address:
    """The queue's Redis."""
    if _uses_broker(conf):
        return broker_address(conf)
    return Address(_own_url(conf), parameter="SHIM_URL", options=_connection_limit(conf, {}))


def _connection_limit(conf: CeleryConf, transport_options: Mapping[str, Any]) -> dict[str, int]:
    """The lower of Celery's two limits. Neither 0 nor None is one."""
    given = (conf.get("broker_pool_limit"), transport_options.get("max_connections"))
    limits = [limit for limit in (int(each or 0) for each in given) if limit > 0]
    return {"max_connections": min(limits)} if limits else {}


def broker_address(conf: CeleryConf) -> Address:
    """The Redis of `broker_url`, with its SSL and transport options, wherever the queue is."""
    url, given = _respelt_broker(conf), conf.broker_transport_options or {}
    options = {
        name: read(given[name]) for name, read in _TRANSPORT_OPTIONS.items() if given.get(name) is not None
    }
    options |= _connection_limit(conf, given)
    if float(conf.broker_connection_timeout or _DEFAULT_CONNECTION_TIMEOUT) != _DEFAULT_CONNECTION_TIMEOUT:
        options.setdefault("socket_connect_timeout", float(conf.broker_connection_timeout))
    if scheme(url) in ("unix", "memory"):
        options = {name: value for name, value in options.items() if not name.startswith("socket_keepalive")}
    elif isinstance(conf.broker_use_ssl, dict):
        options.update(conf.broker_use_ssl)
    if scheme(broker_url(conf)) == "sentinel":
        # As on Celery, broker_use_ssl is for the master alone.
        options["sentinel_kwargs"] = {"ssl": False, **options.get("sentinel_kwargs", {})}
    return Address(url, parameter="broker_url", options=options)


def queue_order(conf: CeleryConf) -> _QueueOrder:
    """The core's word for `queue_order_strategy`."""
    strategy = _text((conf.broker_transport_options or {}).get("queue_order_strategy")) or "round_robin"
    if strategy not in _QUEUE_ORDERS:
        raise ConfigError(f"queue_order_strategy is {strategy!r}. Use one of {', '.join(_QUEUE_ORDERS)}.")
    return _QUEUE_ORDERS[strategy]


def core_location(conf: CeleryConf) -> Location:
    """It finds its Redis at first use, since tasks are often declared before the settings are complete."""

    def namespace() -> str:
        return _text(conf.get("shim_namespace")) or "default"

    def store() -> Store:
        options = conf.broker_transport_options if _uses_broker(conf) else None
        return Store(address(conf), namespace(), (options or {}).get("global_keyprefix") or "")

    def default_queue() -> str:
        return check_text(conf.task_default_queue, "task_default_queue")

    return Location(store, namespace, default_queue, lambda: retention.of_app(conf))
