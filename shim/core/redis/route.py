"""An address as plain data, for the keeper, which has no redis-py to make sense of one."""

import os
from typing import Any, TypedDict

from shim.core.redis import credentials, driver
from shim.core.redis.address import Address
from shim.core.redis.driver import Node as Node
from shim.core.redis.driver import Options


class Tls(TypedDict):
    check_hostname: bool
    verify_mode: int
    verify_flags: int
    minimum_version: int
    ciphers: str | None
    certfile: str | None
    keyfile: str | None
    password: str | bytes | None
    ca_file: str | None
    ca_path: str | None
    ca_data: str | bytes | None


class Endpoint(TypedDict):
    """How to open a connection. `path` is a Unix socket's, and `greeting` has the first commands."""

    path: str | None
    connect_timeout: float
    timeout: float
    tls: Tls | None
    greeting: list[tuple[str | bytes, ...]]


class SentinelRoute(TypedDict):
    nodes: list[Node]
    name: str
    min_others: int
    endpoint: Endpoint


class Route(TypedDict):
    server: Endpoint
    nodes: list[Node]
    """The server that takes writes now, and then any that may lead to its successor."""
    sentinels: SentinelRoute | None


def describe(address: Address) -> Route:
    """It asks the credential provider, and raises OSError if that or a certificate fails."""
    options = address.options()
    if address.provider:
        options |= credentials.login(address.provider)
    route: Route = {"server": _endpoint(options), "nodes": [("", 0)], "sentinels": None}
    if sentinels := address.sentinels:
        route["nodes"] = [sentinels.master or ("", 0)]
        route["sentinels"] = {
            "nodes": list(sentinels.nodes),
            "name": sentinels.name,
            "min_others": sentinels.min_others,
            "endpoint": _endpoint(sentinels.options),
        }
    elif address.cluster:
        nodes = (address.cluster.node, *address.cluster.others())
        route["nodes"] = [(str(host), int(port)) for host, port in nodes]
    return route


def _endpoint(options: Options) -> Endpoint:
    greeting: list[tuple[Any, ...]] = []
    if options.get("username"):
        greeting.append(("AUTH", options["username"], options.get("password") or ""))
    elif options.get("password"):
        greeting.append(("AUTH", options["password"]))
    if options.get("client_name"):
        greeting.append(("CLIENT", "SETNAME", options["client_name"]))
    if options.get("db"):
        greeting.append(("SELECT", options["db"]))
    timeout = float(options["socket_timeout"] or 1)
    return {
        "path": _path(options.get("path")),
        "connect_timeout": float(options["socket_connect_timeout"] or timeout),
        "timeout": timeout,
        "tls": _tls(options) if options.get("ssl") else None,
        "greeting": [tuple(map(_plain, command)) for command in greeting],
    }


def _tls(options: Options) -> Tls:
    # The defaults differ between the releases of redis-py, so they are read from a context of its making.
    context = driver.tls_context(options)
    password = options.get("ssl_password")
    password = password() if callable(password) else password
    return {
        "check_hostname": context.check_hostname,
        "verify_mode": int(context.verify_mode),
        "verify_flags": int(context.verify_flags),
        "minimum_version": int(context.minimum_version),
        "ciphers": options.get("ssl_ciphers"),
        "certfile": _path(options.get("ssl_certfile")),
        "keyfile": _path(options.get("ssl_keyfile")),
        "password": _plain(password) if password else None,
        "ca_file": _path(options.get("ssl_ca_certs")),
        "ca_path": _path(options.get("ssl_ca_path")),
        "ca_data": _plain(data) if (data := options.get("ssl_ca_data")) else None,
    }


def _path(path: str | None) -> str | None:
    return os.path.abspath(os.fsdecode(path)) if path else None


def _plain(value: object) -> str | bytes:
    """`marshal` takes no subclass of str."""
    return bytes(value) if isinstance(value, bytes | bytearray) else "".join(str(value))
