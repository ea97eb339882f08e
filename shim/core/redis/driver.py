"""All that touches redis-py, through the public API that its releases from 4.6 on have in common.

Every connection speaks RESP2, so none sends HELLO.
"""

import contextlib
import enum
import functools
import inspect
import socket
import ssl
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

import hiredis
import redis as redis  # The layers above hand its clients to applications.
from redis import exceptions

from shim.core import process
from shim.core.errors import ConfigError

if redis.VERSION < (4, 6):
    raise ConfigError(
        f"shim needs redis-py 4.6 or newer, and this is {redis.__version__}: pip install 'redis>=4.6'."
    )

# The oldest releases lack these, so they come after the check.
import redis.asyncio
from redis.connection import parse_url

Node = tuple[str, int]
Options = Mapping[str, Any]
"""Keyword arguments for redis-py's connections, and `ssl`, which says whether to use TLS."""

FAILURES = (redis.RedisError, OSError)

_pack: Callable[[Any], bytes] = hiredis.pack_command
_NUMBERS = frozenset((int, float))

# A socket's timeout bounds a whole send, so a large one goes in pieces.
_PIECE = 2**18
# The queue's guarantees rest on these, so a URL's values for them are replaced.
_FIXED = {
    "protocol": 2,
    "decode_responses": False,
    "health_check_interval": 0,
    "retry_on_timeout": False,
    "retry_on_error": (),
    "retry": None,
}
_OCSP = ("ssl_validate_ocsp", "ssl_validate_ocsp_stapled", "ssl_ocsp_context", "ssl_ocsp_expected_cert")


def pack_command(command: Sequence[Any]) -> bytes:
    """hiredis segfaults if a signal handler, such as a soft limit's, raises while it formats a number.

    A command whose numbers are text already is packed faster, so each job's own commands give them so.
    """
    if _NUMBERS.isdisjoint(map(type, command)):
        return _pack(tuple(command))
    return _pack(tuple([repr(each) if type(each) in _NUMBERS else each for each in command]))


class Fault(enum.Enum):
    BROKEN = enum.auto()
    """The connection failed, so the command may or may not have run."""
    NOT_NOW = enum.auto()
    """The server answered that it cannot run the command at the moment."""
    MOVED = enum.auto()
    NO_SCRIPT = enum.auto()
    BAD_LOGIN = enum.auto()
    FORBIDDEN = enum.auto()
    FULL = enum.auto()
    REFUSED = enum.auto()


# A release that has a class for an error drops its code from the message. The others leave the code in.
_FAULTS: list[tuple[Fault, Any, tuple[str, ...]]] = [
    (Fault.NO_SCRIPT, exceptions.NoScriptError, ("NOSCRIPT",)),
    (Fault.BAD_LOGIN, exceptions.AuthenticationError, ("WRONGPASS", "NOAUTH")),
    (Fault.FORBIDDEN, exceptions.NoPermissionError, ("NOPERM",)),
    (Fault.FULL, exceptions.OutOfMemoryError, ("OOM",)),
    (Fault.MOVED, exceptions.MovedError, ("MOVED",)),
    (Fault.NOT_NOW, (exceptions.ReadOnlyError, exceptions.MasterDownError), ("READONLY", "MASTERDOWN")),
    (Fault.NOT_NOW, (exceptions.AskError, exceptions.TryAgainError), ("ASK", "TRYAGAIN")),
    (Fault.NOT_NOW, exceptions.ClusterDownError, ("CLUSTERDOWN", "BUSY", "LOADING")),
    (Fault.BROKEN, (exceptions.ConnectionError, exceptions.TimeoutError), ()),
    (Fault.BROKEN, (exceptions.InvalidResponse, OSError), ()),
]


def fault(error: BaseException) -> Fault:
    code = str(error).partition(" ")[0]
    matches = (found for found, kinds, codes in _FAULTS if isinstance(error, kinds) or code in codes)
    return next(matches, Fault.REFUSED)


def is_reply(error: object) -> bool:
    """Whether the server sent this error, which leaves its connection fit for use."""
    return isinstance(error, exceptions.ResponseError)


def error_text(error: Exception) -> str:
    """An error reply as a server would send it."""
    return f"{'NOSCRIPT' if isinstance(error, exceptions.NoScriptError) else 'ERR'} {error}"


def is_ask(error: BaseException) -> bool:
    """Whether a Cluster sent this one command to the node that is importing its slot."""
    is_asked = isinstance(error, exceptions.AskError) or str(error).startswith("ASK ")
    return is_asked and fault(error) is not Fault.MOVED


def moved_to(error: BaseException) -> Node:
    """The node that a MOVED names. An empty host means the one that answered."""
    host, _, port = str(error).split()[-1].rpartition(":")
    return host, int(port)


def url_options(url: str) -> dict[str, Any]:
    options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
    options.pop("connection_class", None)
    return options


def typed_option(name: str, value: Any) -> Any:
    """An option that came from an environment variable is read as it would be in a URL."""
    if not isinstance(value, str):
        return value
    parsed = url_options(f"redis://?{urlencode({name: value.strip()})}").get(name, value)
    return value if isinstance(parsed, str) else parsed


def tls_options(options: Options) -> dict[str, Any]:
    """`ssl_cert_reqs` in the words that suit every release. Raises ValueError if it names no level."""
    if "ssl_cert_reqs" not in options:
        return {}
    # Applications also give the ssl module's constants, and their names.
    given = options["ssl_cert_reqs"]
    name = given if isinstance(given, str) else ssl.VerifyMode(given or 0).name
    level = name.strip().lower().removeprefix("cert_")
    if level not in ("none", "optional", "required"):
        raise ValueError(level)
    return {"ssl_cert_reqs": level} | ({"ssl_check_hostname": False} if level == "none" else {})


def asks_for_ocsp(options: Options) -> str | None:
    """The first such option. redis-py checks OCSP on blocking connections alone, and shim has others too."""
    return next((name for name, value in options.items() if value and name in _OCSP), None)


def option_names(*, unix: bool, tls: bool) -> frozenset[str]:
    return _parameters(_connection_class(redis, unix, tls)).union(_FIXED)


def _connection_class(package: Any, unix: bool, tls: bool) -> Any:
    if unix:
        return package.UnixDomainSocketConnection
    return package.SSLConnection if tls else package.Connection


@functools.cache
def _parameters(kind: Any) -> frozenset[str]:
    return frozenset(
        name
        for base in kind.__mro__
        for name, parameter in inspect.signature(base.__init__).parameters.items()
        if name != "self" and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    )


_subclasses: process.PerProcess[dict[object, Any]] = process.PerProcess(dict)


def _apart(kind: Any, *differences: object) -> Any:
    """A subclass that has TLS contexts of its own. Newer releases share them among all of a class's users.

    A context that was made before gevent patched the process is of no use after it.
    """
    made, key = _subclasses.get(), (kind, *differences)
    return made.get(key) or made.setdefault(key, type(kind.__name__, (kind,), {"__slots__": ()}))


def _build(package: Any, options: Options) -> Any:
    kind = _connection_class(package, "path" in options, options["ssl"])
    accepted = _parameters(kind)
    if options["ssl"]:
        kind = _apart(kind)
    # Without a name for the library, a new connection saves two round trips.
    unnamed = ("driver_info",) if "driver_info" in accepted else ("lib_name", "lib_version")
    given = {**options, **_FIXED, "retry_on_error": [], **dict.fromkeys(unnamed)}
    return kind(**{name: value for name, value in given.items() if name in accepted})


def _build_async(options: Options) -> Any:
    if not options["ssl"]:
        return _build(redis.asyncio, options)
    # Older releases take a key's password and a folder of authorities only for blocking connections.
    connection = _build(redis.asyncio, {**options, "ssl_certfile": None, "ssl_keyfile": None})
    maker, added = connection.ssl_context, map(options.get, ("ssl_certfile", "ssl_keyfile", "ssl_ca_path"))
    maker.__class__ = _apart(type(maker), *added)
    context = maker.get()
    if certificate := options.get("ssl_certfile"):
        context.load_cert_chain(certificate, options.get("ssl_keyfile"), options.get("ssl_password"))
    if folder := options.get("ssl_ca_path"):
        context.load_verify_locations(capath=folder)
    return connection


def tls_context(options: Options) -> ssl.SSLContext:
    context: ssl.SSLContext = _build_async(options).ssl_context.get()
    return context


def node_of(options: Options) -> Node:
    return options.get("host", ""), options.get("port", 0)


class Connection:
    """Close it after any failure but an error reply, since a reply may still be on its way."""

    def __init__(self, options: Options) -> None:
        self.node = node_of(options)
        self._connection = _build(redis, options)
        self._connection.connect()
        self.read: Callable[[], Any] = self._connection.read_response

    def send(self, data: bytes) -> None:
        pieces: Any = (data,)
        if len(data) > _PIECE:
            pieces = [memoryview(data)[start : start + _PIECE] for start in range(0, len(data), _PIECE)]
        self._connection.send_packed_command(pieces, check_health=False)

    def wait(self, seconds: float) -> None:
        """Wait for a reply that may take longer to begin than `socket_timeout` allows."""
        if not self._connection.can_read(seconds):
            raise TimeoutError

    def call(self, *command: str | int) -> Any:
        self.send(pack_command(command))
        return self.read()

    def close(self) -> None:
        self._connection.disconnect()


class AsyncConnection:
    """It has no timeout for replies. That is left to its caller, who can keep one timer for many."""

    def __init__(self, options: Options) -> None:
        self.node = node_of(options)
        self._connection = _build_async({**options, "socket_timeout": None})
        self.connect = self._connection.connect
        self.read = self._connection.read_response
        self.send = functools.partial(self._connection.send_packed_command, check_health=False)

    async def close(self) -> None:
        await self._connection.disconnect(nowait=True)


class Stream:
    """A connection for a selector to wait on. It opens its own socket, since redis-py hides its own."""

    def __init__(self, options: Options) -> None:
        self.node = node_of(options)
        self._reader = hiredis.Reader(
            protocolError=exceptions.InvalidResponse, replyError=exceptions.ResponseError
        )
        self._timeout = options["socket_timeout"]
        self._socket = _open_socket(options)
        self.fileno = self._socket.fileno
        try:
            self._socket.settimeout(self._timeout)
            if options.get("username"):
                self.call("AUTH", options["username"], options.get("password") or "")
            elif options.get("password"):
                self.call("AUTH", options["password"])
            if options.get("client_name"):
                self.call("CLIENT", "SETNAME", options["client_name"])
            # A server that is still loading takes subscriptions, but would fail the reads that follow them.
            self.call("PING")
        except BaseException:
            self.close()
            raise

    def send(self, data: bytes) -> None:
        try:
            self._socket.sendall(data)
        except OSError:
            # Part of a command may have gone, so the reader must find the connection broken too.
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            raise

    def call(self, *command: str) -> Any:
        self.send(pack_command(command))
        while (reply := self._parsed()) is False:
            self._receive()
        return reply

    def poll(self) -> Any:
        """The next reply, or False if it has not arrived whole."""
        while (reply := self._parsed()) is False:
            self._socket.settimeout(0)
            try:
                self._receive()
            except (BlockingIOError, ssl.SSLWantReadError):
                break
            finally:
                self._socket.settimeout(self._timeout)
        return reply

    def _parsed(self) -> Any:
        if isinstance(reply := self._reader.gets(), Exception):
            raise reply
        return reply

    def _receive(self) -> None:
        if not (data := self._socket.recv(2**16)):
            raise ConnectionError("Connection closed by server.")
        self._reader.feed(data)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # A task may have closed the descriptor.
            self._socket.close()


class Relay:
    """Passes commands to a stand-in for `redis.Redis`, such as fakeredis's, and gives its bare replies."""

    def __init__(self, client_class: Callable[..., Any], **options: object) -> None:
        # redis-py 4 has no such option, and only speaks RESP2.
        protocol = {"protocol": 2} if redis.VERSION >= (5,) else {}
        self._client = client_class(socket_timeout=None, **protocol, **options)
        self._connection = self._client.connection_pool.make_connection()
        self._read_options = {"push_request": True} if protocol else {}

    def send(self, command: Sequence[bytes]) -> None:
        self._connection.send_packed_command([pack_command(tuple(command))], check_health=False)

    def read(self) -> Any:
        """The next reply, or the error in its place."""
        try:
            return self._connection.read_response(**self._read_options)
        except exceptions.ResponseError as error:
            return error

    def close(self) -> None:
        self._connection.disconnect()


def _open_socket(options: Options) -> socket.socket:
    timeout = options["socket_connect_timeout"]
    with contextlib.ExitStack() as on_failure:
        if "path" in options:
            opened = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            opened.settimeout(timeout)
            opened.connect(options["path"])
        else:
            opened = on_failure.enter_context(
                socket.create_connection((options["host"], options["port"]), timeout)
            )
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if options.get("socket_keepalive"):
                opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                for name, value in (options.get("socket_keepalive_options") or {}).items():
                    opened.setsockopt(socket.IPPROTO_TCP, name, value)
            if options["ssl"]:
                opened = tls_context(options).wrap_socket(opened, server_hostname=options["host"])
        on_failure.pop_all()
    return opened
