"""As much of a Redis client as it takes to call a script. It follows failovers without its worker's help."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import SocketType
    from ssl import SSLContext
    from types import ModuleType
    from typing import Any

    from shim.core.redis.route import Endpoint, Node, Route, SentinelRoute, Tls
    from shim.core.redis.store import ScriptCall


class Refusal(OSError):
    """Redis answered with an error."""


class _Connection:
    def __init__(self, sockets: ModuleType, endpoint: Endpoint, node: Node) -> None:
        self.node = node
        self._received = b""
        self._socket = _open(sockets, endpoint, node)
        try:
            for command in endpoint["greeting"]:
                self.call(*command)
        except BaseException:
            self.close()
            raise

    def call(self, *command: object) -> Any:
        words = [word if isinstance(word, bytes) else str(word).encode() for word in command]
        self._socket.sendall(
            b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)
        )
        return self._read()

    def _read(self) -> Any:
        while b"\r\n" not in self._received:
            self._receive()
        line, _, self._received = self._received.partition(b"\r\n")
        kind, text = line[:1], line[1:]
        if not text or kind not in b"+-:$*":
            raise ConnectionError("the server does not speak Redis's protocol")
        if kind == b"-":
            raise Refusal(text.decode(errors="replace"))
        if kind == b"+":
            return text
        if kind == b":":
            return int(text)
        if (size := int(text)) < 0:
            return None
        if kind == b"*":
            return [self._read() for _ in range(size)]
        while len(self._received) < size + 2:
            self._receive()
        data, self._received = self._received[:size], self._received[size + 2 :]
        return data

    def _receive(self) -> None:
        if not (data := self._socket.recv(2**14)):
            raise ConnectionError("the server closed the connection")
        self._received += data

    def close(self) -> None:
        self._socket.close()


class Client:
    """Each call is one try, which raises OSError if it fails. The next goes to the next likely server."""

    def __init__(self, sockets: ModuleType) -> None:
        self._sockets = sockets
        self._connection: _Connection | None = None

    def follow(self, route: Route) -> None:
        """The route applies from the next connection on."""
        self._route, self._nodes = route, list(route["nodes"])

    def run(self, script: ScriptCall, *more: object) -> Any:
        if sentinels := self._route["sentinels"]:
            # A master that was replaced still takes writes, so its own answers prove nothing.
            self._ask_for_master(sentinels)
        was_open = self._connection is not None
        try:
            return self._run(script, more)
        except OSError as error:
            self.close()
            if isinstance(error, Refusal) and str(error).startswith("MOVED "):
                host, _, port = str(error).split()[-1].rpartition(":")
                self._prefer((host or self._nodes[0][0], int(port)))
            elif not was_open:
                self._nodes.append(self._nodes.pop(0))
                raise
        # The server has named another, or had only closed an idle connection.
        try:
            return self._run(script, more)
        except OSError:
            self.close()
            self._nodes.append(self._nodes.pop(0))
            raise

    def _run(self, script: ScriptCall, more: tuple[object, ...]) -> Any:
        sha, source, args = script
        self._connection = self._connection or _Connection(
            self._sockets, self._route["server"], self._nodes[0]
        )
        try:
            return self._connection.call("EVALSHA", sha, *args, *more)
        except Refusal as refusal:
            if not str(refusal).startswith("NOSCRIPT"):
                raise
        return self._connection.call("EVAL", source, *args, *more)

    def _prefer(self, node: Node) -> None:
        self._nodes = [node, *(other for other in self._nodes if other != node)]

    def _ask_for_master(self, sentinels: SentinelRoute) -> None:
        """If no sentinel answers, the last master that one named stays."""
        for node in sentinels["nodes"]:
            try:
                master = self._ask(sentinels, node)
            except OSError:
                continue
            if master:
                sentinels["nodes"] = [node, *(other for other in sentinels["nodes"] if other != node)]
                self._nodes = [master]
                if self._connection and self._connection.node != master:
                    self.close()
                return

    def _ask(self, sentinels: SentinelRoute, node: Node) -> Node | None:
        connection = _Connection(self._sockets, sentinels["endpoint"], node)
        try:
            if sentinels["min_others"]:
                state = connection.call("SENTINEL", "MASTER", sentinels["name"])
                if int(state[state.index(b"num-other-sentinels") + 1]) < sentinels["min_others"]:
                    return None
            found = connection.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", sentinels["name"])
            return (found[0].decode(), int(found[1])) if found else None
        finally:
            connection.close()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def _open(sockets: ModuleType, endpoint: Endpoint, node: Node) -> SocketType:
    host, port = node
    if endpoint["path"]:
        places = [(sockets.AF_UNIX, endpoint["path"])]
    else:
        # A name that is given as text would load the Unicode tables.
        found = sockets.getaddrinfo(host.encode() if host.isascii() else host, port, 0, sockets.SOCK_STREAM)
        places = [(family, place) for family, *_, place in found]
    failure = OSError(f"{host} has no address")
    for family, place in places:
        try:
            return _connect(sockets.socket(family), place, endpoint, host)
        except OSError as error:
            failure = error
    raise failure


def _connect(opened: SocketType, place: Any, endpoint: Endpoint, host: str) -> SocketType:
    try:
        opened.settimeout(endpoint["connect_timeout"])
        opened.connect(place)
        if endpoint["tls"]:
            import socket

            context, plain = _tls_context(endpoint["tls"]), socket.socket(fileno=opened.detach())
            plain.settimeout(endpoint["timeout"])
            return context.wrap_socket(plain, server_hostname=host)
        opened.settimeout(endpoint["timeout"])
        return opened
    except BaseException:
        opened.close()
        raise


def _tls_context(tls: Tls) -> SSLContext:
    """It is built for each connection, so that renewed certificates are read."""
    import ssl

    context = ssl.create_default_context()
    context.check_hostname = tls["check_hostname"]
    context.verify_mode = ssl.VerifyMode(tls["verify_mode"])
    context.verify_flags = ssl.VerifyFlags(tls["verify_flags"])
    context.minimum_version = ssl.TLSVersion(tls["minimum_version"])
    if tls["ciphers"]:
        context.set_ciphers(tls["ciphers"])
    if tls["certfile"]:
        context.load_cert_chain(tls["certfile"], tls["keyfile"], tls["password"] or "")
    if tls["ca_file"] or tls["ca_path"] or tls["ca_data"]:
        context.load_verify_locations(tls["ca_file"], tls["ca_path"], tls["ca_data"])
    return context
