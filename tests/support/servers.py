import os
import socket
import subprocess
from pathlib import Path

import redis

from tests.support.waiting import wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    """A private server on a free loopback port. SHIM_TEST_SERVER names another binary, such as Valkey's."""

    def __init__(self, folder, *options):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.options = [str(option) for option in options]
        self.port = free_port()
        self.process = None
        self._log = self.folder / "redis.log"

    def url(self, db=0):
        return f"redis://127.0.0.1:{self.port}/{db}"

    def client(self, db=0, **options):
        return redis.Redis.from_url(self.url(db), **options)

    def start(self):
        first = self.process is None
        # Another runner may take the port before the server binds it. A restart must keep its address.
        if not self._launch() and first and "already in use" in self._log.read_text():
            self.port = free_port()
            self._launch()
        assert self.process.poll() is None, self._log.read_text()
        return self

    def _launch(self):
        binary = os.environ.get("SHIM_TEST_SERVER", "redis-server")
        defaults = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--databases", "1024"]
        log = self._log
        log.write_text("")
        self.process = subprocess.Popen([binary, *defaults, "--logfile", log, *self.options], cwd=self.folder)
        wait_until(
            lambda: self.process.poll() is not None or "ready to accept" in log.read_text().lower(),
            message=log.read_text,
        )
        return self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
