"""Other ways to serve the dashboard: mounted in an app, and behind a proxy that ends TLS."""

import contextlib
import http.client
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import uvicorn
from fastapi import FastAPI

from shim.contrib.dashboard import dashboard
from tests.contrib.web import TOKEN
from tests.support.servers import certificate
from tests.support.waiting import wait_until


@contextlib.contextmanager
def mounted(app, path):
    """Gives the port. The server trusts no proxy, as when that is on another machine."""
    api = FastAPI()
    api.mount(path, dashboard(app, token=TOKEN))
    server = uvicorn.Server(uvicorn.Config(api, port=0, log_level="warning", ws="none", proxy_headers=False))
    (thread := threading.Thread(target=server.run, daemon=True)).start()
    wait_until(lambda: server.started)
    try:
        yield server.servers[0].sockets[0].getsockname()[1]
    finally:
        server.should_exit = server.force_exit = True
        thread.join()


@contextlib.contextmanager
def tls_proxy(port, prefix, folder):
    """Gives its own port. It strips the prefix, and does not pass on the public host name."""

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self):
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as upstream:
                path = self.path.removeprefix(prefix)
                upstream.request(self.command, path, body, {**headers, "X-Forwarded-Proto": "https"})
                answer = upstream.getresponse()
                self.send_response_only(answer.status)
                for header in answer.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer.read())

        do_POST = do_GET

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate(folder))
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()
