"""The Redis backend's settings and URL, as redis-py's connection parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from shim.compat.app.defaults import DEFAULTS
from shim.core.errors import ConfigError
from shim.core.interface.redis import Address, credentials, driver, redis

if TYPE_CHECKING:
    from shim.compat._config.settings import Settings

Params = dict[str, Any]


def _flag(value: object) -> bool:
    from shim.compat.utils.serialization import strtobool

    return bool(strtobool(value))


def _provider(value: object) -> object:
    return credentials.load_provider(value, "result_backend")


_SETTINGS: dict[str, tuple[str, Callable[..., object]]] = {
    "host": ("redis_host", str),
    "port": ("redis_port", int),
    "db": ("redis_db", int),
    "username": ("redis_username", str),
    "password": ("redis_password", str),
    "client_name": ("redis_client_name", str),
    "max_connections": ("redis_max_connections", int),
    "socket_timeout": ("redis_socket_timeout", float),
    "socket_connect_timeout": ("redis_socket_connect_timeout", float),
    "socket_keepalive": ("redis_socket_keepalive", _flag),
    "retry_on_timeout": ("redis_retry_on_timeout", _flag),
    "health_check_interval": ("redis_backend_health_check_interval", int),
    "credential_provider": ("redis_backend_credential_provider", _provider),
}


def from_settings(conf: Settings) -> Params:
    params: Params = {"host": "localhost", "port": 6379, "db": 0, "socket_timeout": None}
    params |= {name: read(value) for name, (key, read) in _SETTINGS.items() if (value := conf.get(key))}
    if keepalive := (conf.result_backend_transport_options or {}).get("socket_keepalive_options"):
        params["socket_keepalive_options"] = keepalive
    if tls := conf.redis_backend_use_ssl:
        params |= {**(tls if isinstance(tls, dict) else {}), "connection_class": redis.SSLConnection}
    return params


def from_url(url: str, defaults: Params) -> Params:
    scheme, _, rest = url.strip().partition("://")
    # Any other scheme is an alias that an application gave its own subclass.
    scheme = {"socket": "unix", "unix": "unix", "rediss": "rediss"}.get(scheme, "redis")
    try:
        params = {**defaults, **driver.url_options(f"{scheme}://{rest}")}
        if scheme != "redis":
            is_unix = scheme == "unix"
            params["connection_class"] = redis.UnixDomainSocketConnection if is_unix else redis.SSLConnection
        if scheme != "unix" and (db := urlsplit(f"//{rest}").path.strip("/")):
            int(db)  # redis-py would take any other text for database 0.
        if "virtual_host" in params:
            params["db"] = int(params.pop("virtual_host").strip("/"))
    except ValueError:  # Its message may quote a piece of the password.
        raise ConfigError(
            "result_backend is not a valid Redis URL. Write it as redis://user:password@host:6379/0, "
            "with the database as a number, and special characters in the password percent-encoded."
        ) from None
    if scheme == "unix":
        for tcp_only in ("host", "port", "socket_keepalive", "socket_keepalive_options"):
            params.pop(tcp_only, None)
    if "connection_class" not in params and any(name.startswith("ssl_") for name in params):
        raise ConfigError("result_backend has ssl_ parameters but no TLS. Start the URL with rediss://.")
    if "credential_provider" in params:
        params["credential_provider"] = _provider(params["credential_provider"])
    return params


def for_pool(params: Params) -> Params:
    params = {name: value for name, value in params.items() if value is not None or name == "socket_timeout"}
    params.setdefault("max_connections", 2**31)  # redis-py's own default is 100, and then an error.
    try:
        params |= driver.tls_options(params)
    except ValueError:
        raise ConfigError("ssl_cert_reqs of result_backend must be required, optional or none.") from None
    if "credential_provider" in params:
        params.pop("username", None)
        params.pop("password", None)
    return params


def address(params: Params, transport_options: Params) -> Address:
    """The same database, in the core's terms."""
    options = for_pool(params)
    options["max_connections"] = params.get("max_connections")
    if options["socket_timeout"] in (None, DEFAULTS["redis_socket_timeout"]):  # The core has a shorter one.
        del options["socket_timeout"]
    connection = options.pop("connection_class", redis.Connection)
    scheme = "rediss" if issubclass(connection, redis.SSLConnection) else "redis"
    db = options.pop("db", 0)
    if "path" in options:
        url = f"unix://{quote(options.pop('path'))}?db={db}"
    elif "hosts" in options:
        sentinels = ",".join(_host_and_port(host) for host in options.pop("hosts"))
        url = f"{scheme}+sentinel://{sentinels}/{quote(transport_options['master_name'])}/{db}"
        # As on Celery, redis_backend_use_ssl is for the master alone.
        options["sentinel_kwargs"] = {"ssl": False, **(transport_options.get("sentinel_kwargs") or {})}
        options["min_other_sentinels"] = transport_options.get("min_other_sentinels")
    else:
        url = f"{scheme}://{_host_and_port(options)}/{db}"
    return Address(url, parameter="result_backend", options=options)


def _host_and_port(params: Params) -> str:
    host = params["host"]
    return f"[{host}]:{params['port']}" if ":" in host else f"{host}:{params['port']}"
