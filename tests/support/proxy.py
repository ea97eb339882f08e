import contextlib
import socket
import threading
import time


class Proxy:
    """Relays a loopback port to one of the test's own servers, and breaks on demand."""

    def __init__(self, server):
        self.drops = lambda request: False
        """Where this is true, the server runs the request and the connection closes in place of its reply."""
        self.dropped = []
        self.swallowed = 0
        self.bytes_per_second = None
        self._server = server
        self._silent = False
        self._sockets = set()
        self._listening = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port = self._listening.getsockname()[1]
        _in_background(self._accept)

    def url(self, db=0):
        return f"redis://127.0.0.1:{self.port}/{db}"

    @contextlib.contextmanager
    def cut_off(self):
        """Swallow everything, as a broken network does: no reply, and no error either."""
        self._silent = True
        try:
            yield
        finally:
            broken, self._silent = list(self._sockets), False
            self._close(*broken)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                _in_background(self._serve, self._listening.accept()[0])

    def _serve(self, client):
        try:
            upstream = socket.create_connection(("127.0.0.1", self._server.port))
        except OSError:
            return client.close()
        for end in (client, upstream):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sockets |= {client, upstream}
        doomed = []

        def on_request(data):
            if self.drops(data):
                doomed.append(data)

        def on_reply(data):
            # A script that was not loaded has not run, and its sender goes on to send the source.
            if doomed and not data.startswith(b"-NOSCRIPT"):
                self.dropped.append(doomed[0])
                raise ConnectionAbortedError
            doomed.clear()

        _in_background(self._relay, upstream, client, on_reply)
        self._relay(client, upstream, on_request)

    def _relay(self, source, target, inspect):
        due = 0.0
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if not self._silent:
                    inspect(data)
                    target.sendall(data)
                else:
                    self.swallowed += len(data)
                if self.bytes_per_second:
                    # It makes up for sleeps that overran, or a busy machine would get a fraction of the rate.
                    due = max(due, time.monotonic() - 0.1) + len(data) / self.bytes_per_second
                    time.sleep(max(due - time.monotonic(), 0))
        # The other direction's thread closes the target, so that neither reads from a reused descriptor.
        self._close(source, target)
        self._sockets.discard(source)
        source.close()

    def _close(self, *sockets):
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._close(self._listening, *list(self._sockets))
        self._listening.close()


def _in_background(function, *args):
    threading.Thread(target=function, args=args, daemon=True).start()
