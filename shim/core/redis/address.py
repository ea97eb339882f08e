"""Where a Redis is: a checked URL, and the server that it stands for right now."""

import math
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from shim.core.errors import ConfigError
from shim.core.redis import credentials, driver
from shim.core.redis.driver import Node
from shim.core.redis.nodes import Cluster, Sentinels

TIMEOUT = 2.0
MAX_CONNECTIONS = 32

_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel", "memory")
_OWN_OPTIONS = {
    "max_connections",
    "replicas",
    "min_other_sentinels",
    "sentinel_ssl",
    "sentinel_username",
    "sentinel_password",
}
_EXAMPLE = "redis://localhost:6379/0"


def is_option(name: str) -> bool:
    """Whether any kind of URL takes this option."""
    return name in _OWN_OPTIONS or name in driver.option_names(unix=False, tls=True)


class Address:
    """`options` are further keyword arguments for redis-py's connections; `parameter` is named in errors.

    shim's own options are `max_connections`, `replicas` (how many must confirm each enqueue), and those for
    sentinels.
    """

    def __init__(
        self, url: object, *, parameter: str = "url", options: Mapping[str, Any] | None = None
    ) -> None:
        self.parameter = parameter
        if not isinstance(url, str) or not url.strip():
            raise ConfigError(
                f"{parameter} is empty. Give a Redis URL such as {_EXAMPLE}, or memory:// for tests."
            )
        scheme, separator, rest = url.strip().partition("://")
        self.scheme = scheme.lower()
        if not separator or self.scheme not in _SCHEMES:
            raise self._malformed(f"it must start with one of {', '.join(s + '://' for s in _SCHEMES)}")
        self.tls = self.scheme.startswith("rediss")
        self._sentinel_nodes: list[Node] = []
        self._master_name = ""
        self.sentinels: Sentinels | None = None
        self.cluster: Cluster | None = None
        self._engine_name = rest.strip("/")
        self._engine: Any = None
        self._token: str | None = None
        try:
            parsed = {} if self.scheme == "memory" else self._parse(rest)
            given = {name: driver.typed_option(name, value) for name, value in (options or {}).items()}
        except ConfigError:
            raise
        except ValueError:
            # The parser's own message may quote part of a password.
            raise self._malformed("its host, port or an option is not valid") from None
        self._adopt({**given, **parsed}, may_quote="@" not in rest.partition("?")[2])
        self.check_at = 0.0 if self.sentinels else math.inf
        """When `check_master` is next due."""

    def _malformed(self, cause: str) -> ConfigError:
        return ConfigError(
            f"{self.parameter} is not a valid Redis URL: {cause}. An example is {_EXAMPLE}. "
            "Percent-encode any / ? # or @ in a password."
        )

    def _parse(self, rest: str) -> dict[str, Any]:
        parts = urlsplit(f"redis://{rest}")
        # A password with a bare / ? or # spills into what follows the host, which messages do show.
        if parts.fragment or not all(re.match(r"\w+=", field) for field in parts.query.split("&") if field):
            raise self._malformed("what follows the host must be a database number, then ?option=value")
        if self.scheme.endswith("+sentinel"):
            credentials, at, hosts = parts.netloc.rpartition("@")
            for host in hosts.rstrip(", ").split(","):
                sentinel = urlsplit(f"//{host.strip()}")
                self._sentinel_nodes.append((sentinel.hostname or "", sentinel.port or 26379))
            master, _, db = parts.path.lstrip("/").partition("/")
            self._master_name = unquote(master)
            if not master or "@" in master or not all(host for host, _ in self._sentinel_nodes):
                raise self._malformed("write it as redis+sentinel://host:26379,host:26379/master/0")
            parts = urlsplit(f"redis://{credentials}{at}sentinel/{db}?{parts.query}")
        if self.scheme == "unix":
            if not parts.path or parts.netloc.rpartition("@")[2] or "@/" in parts.path:
                raise self._malformed("write it as unix:///path/to/socket")
        elif not parts.hostname or re.search(r"\s", parts.hostname):
            raise self._malformed("it has no host")
        elif not re.fullmatch(r"/*\d*/*", parts.path):
            raise self._malformed("what follows the host must be a database number")
        url = f"unix://{rest}" if self.scheme == "unix" else parts.geturl()
        return driver.url_options(url)

    def _adopt(self, options: dict[str, Any], may_quote: bool) -> None:
        self.replicas = self._count(options, "replicas")
        self.max_connections = self._count(options, "max_connections") or MAX_CONNECTIONS
        min_others = self._count(options, "min_other_sentinels")
        self._sentinel_options = dict(options.pop("sentinel_kwargs", None) or {})
        for name in ("sentinel_username", "sentinel_password"):
            if name in options:
                self._sentinel_options[name.removeprefix("sentinel_")] = options.pop(name)
        if "sentinel_ssl" in options:
            choice = str(options.pop("sentinel_ssl")).strip().lower()
            if choice not in ("true", "false"):
                raise self._malformed("sentinel_ssl must be true or false")
            self._sentinel_options["ssl"] = choice == "true"
        accepted = driver.option_names(unix=self.scheme in ("unix", "memory"), tls=self.tls)
        if unknown := sorted(options.keys() - accepted):
            # What looks like an option may be the rest of a password that holds a question mark.
            named = f"option {unknown[0]!r}" if may_quote else "such option"
            raise self._malformed(f"{self.scheme}:// has no {named}")
        self.db: int = options.get("db", 0)
        self.timeout: float = options.get("socket_timeout") or TIMEOUT
        if not 0 < self.timeout < math.inf:
            raise self._malformed("socket_timeout must be a number of seconds above 0")
        defaults: dict[str, Any] = {"socket_connect_timeout": TIMEOUT}
        if "socket_keepalive" in accepted:
            defaults |= {"socket_keepalive": True, "port": 6379}
        self._given_provider = options.pop("credential_provider", None)
        self.provider = None
        if self._given_provider:
            if not may_quote:
                raise self._malformed("it has an @ after its ?")
            self.provider = credentials.load_provider(self._given_provider, self.parameter)
        options = self._with_tls({**defaults, **options})
        self._options = {**options, "ssl": self.tls, "socket_timeout": self.timeout}
        if self._sentinel_nodes:
            tls = {name: value for name, value in self._options.items() if name.startswith("ssl")}
            theirs = {**tls, **self._with_tls(self._sentinel_options)}
            self.sentinels = Sentinels(self._sentinel_nodes, self._master_name, theirs, min_others)
        elif "host" in options:
            self.cluster = Cluster((options["host"], options["port"]))

    def _count(self, options: dict[str, Any], name: str) -> int:
        text = str(options.pop(name, None) or 0).strip()
        if not text.isdecimal():
            raise self._malformed(f"{name} must be a whole number")
        return int(text)

    def _with_tls(self, options: dict[str, Any]) -> dict[str, Any]:
        if name := driver.asks_for_ocsp(options):
            raise ConfigError(
                f"{self.parameter} has the option {name}, but shim cannot check OCSP on all its connections. "
                "Remove it, or reach Redis through a TLS proxy that checks OCSP."
            )
        try:
            return options | driver.tls_options(options)
        except ValueError:
            raise self._malformed("ssl_cert_reqs must be required, optional or none") from None

    @property
    def locate_may_block(self) -> bool:
        return bool(self.sentinels or self.provider or (self.cluster and self.cluster.is_lost))

    def options(self) -> dict[str, Any]:
        """Those options for a new connection that do not change."""
        if self.scheme == "memory":
            from shim.core.redis import embedded

            self._engine = embedded.engine(self._engine_name or self)
            return self._options | {"path": self._engine.path}
        return dict(self._options)

    def locate(self) -> dict[str, Any]:
        """Options for a new connection to the server that takes writes now."""
        options = self.options()
        if self.provider:
            options |= credentials.login(self.provider)
            self._token = options["password"]
        if self.sentinels:
            options["host"], options["port"] = self.sentinels.find_master()
        elif self.cluster:
            options["host"], options["port"] = self.cluster.locate(options)
        return options

    def check_master(self) -> None:
        if self.sentinels:
            self.check_at = self.sentinels.check()

    def has_left(self, node: Node) -> bool:
        """Whether another server has taken this one's place."""
        if self.cluster:
            return self.cluster.is_lost or node != self.cluster.node
        return self.sentinels is not None and node != self.sentinels.master

    def follow(self, node: Node) -> None:
        """Obey a Cluster's MOVED."""
        if self.cluster:
            self.cluster.follow(node)

    def abandon(self, node: Node) -> None:
        """This server has failed, so a Cluster's other nodes get their turn."""
        if self.cluster:
            self.cluster.abandon(node)

    def conceal(self, text: str) -> str:
        # Redis quotes the start of a command that it does not know, and that may be AUTH.
        text = text.partition(", with args beginning with")[0]
        for secret in (self._options.get("password"), self._sentinel_options.get("password"), self._token):
            secret = secret.decode(errors="replace") if isinstance(secret, bytes) else secret
            text = text.replace(str(secret), "***") if secret else text
        return text

    def is_same_database(self, other: "Address") -> bool:
        anonymous = self.scheme == "memory" and not self._engine_name
        return self is other or (not anonymous and str(self) == str(other))

    def is_same_login(self, other: "Address") -> bool:
        """Whether both reach one server as one user, whatever their databases."""
        if self.scheme == "memory":
            return self.is_same_database(other)
        ours, theirs = (
            (
                str(each).removesuffix(str(each.db)),
                each._given_provider or each._options.get("username") or "default",
            )
            for each in (self, other)
        )
        return ours == theirs

    def __str__(self) -> str:
        if self.scheme == "memory":
            return f"memory://{self._engine_name}"
        if self.scheme == "unix":
            return f"unix://{self._options['path']}?db={self.db}"
        if self.sentinels:
            hosts = ",".join(f"{host}:{port}" for host, port in self.sentinels.nodes)
            return f"{self.scheme}://{hosts}/{self.sentinels.name}/{self.db}"
        return f"{self.scheme}://{self._options['host']}:{self._options.get('port', 6379)}/{self.db}"

    def __repr__(self) -> str:
        return f"Address({str(self)!r})"
