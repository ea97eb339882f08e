"""The program that serves a worker's health port. It only reads the board, and never talks to Redis."""

import contextlib
import os
import select
import socket
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import board, process
from .program import BOARD, CHANNEL, TETHER
from .verdict import Verdict

_MOST_CLIENTS = 64


class _Handler(BaseHTTPRequestHandler):
    timeout = 10
    error_content_type, error_message_format = "text/plain", "%(code)d\n"

    def do_GET(self) -> None:
        status, text = _answer(self.path.partition("?")[0].rstrip("/"))
        self.send_response_only(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(text.encode())

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """What clients send stays out of the worker's log."""


def _answer(path: str) -> tuple[HTTPStatus, str]:
    verdict = Verdict(board.read(BOARD))
    if path == "/metrics":
        return HTTPStatus.OK, verdict.metrics()
    if path not in ("/live", "/ready"):
        return HTTPStatus.NOT_FOUND, "There are /live, /ready and /metrics.\n"
    problem = verdict.why_not_live() if path == "/live" else verdict.why_not_ready()
    return (HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}\n") if problem else (HTTPStatus.OK, "ok\n")


class _Server(ThreadingHTTPServer):
    def __init__(self, listener: socket.socket) -> None:
        super().__init__(("", 0), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self._clients: list[socket.socket] = []

    def get_request(self) -> tuple[socket.socket, object]:
        """The oldest client makes room, so that idle ones cannot keep a probe out."""
        client, address = self.socket.accept()
        self._clients = [*(each for each in self._clients if each.fileno() >= 0), client]
        if len(self._clients) > _MOST_CLIENTS:
            with contextlib.suppress(OSError):
                self._clients.pop(0).shutdown(socket.SHUT_RDWR)
        return client, address

    def finish_request(self, request: "socket.socket | tuple[bytes, socket.socket]", address: object) -> None:
        with contextlib.suppress(OSError):  # The client has gone.
            super().finish_request(request, address)


def main(worker: int) -> None:
    threading.Thread(target=_Server(socket.socket(fileno=CHANNEL)).serve_forever, daemon=True).start()
    # The tether also ends when the worker replaces its program, which then opens the port again.
    while not select.select([TETHER], [], [], 1)[0] and process.state_of(worker) != process.DEAD:
        pass
    os._exit(0)
