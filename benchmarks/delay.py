"""A loopback proxy that holds each chunk for half a millisecond each way: LISTEN_PORT TARGET_PORT."""

import contextlib
import socket
import sys
import threading
import time


def _pump(source: socket.socket, sink: socket.socket) -> None:
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 20):
            time.sleep(0.0005)
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)


def main(port: int, target: int) -> None:
    with socket.create_server(("127.0.0.1", port)) as listening:
        print("ready", flush=True)
        while True:
            client, server = listening.accept()[0], socket.create_connection(("127.0.0.1", target))
            for ends in ((client, server), (server, client)):
                threading.Thread(target=_pump, args=ends, daemon=True).start()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
