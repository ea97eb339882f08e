import contextlib
import fcntl
import itertools
import os
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlencode

import redis

from tests.support.waiting import wait_until

# Below the ports that the kernel hands out by itself, and clear of those of well-known servers.
_PORTS = range(16400, 25600)
_serials = itertools.count(os.getpid() * 101)
_claims = os.open(
    Path(tempfile.gettempdir(), f"shim-test-ports-{os.getuid()}"), os.O_CREAT | os.O_WRONLY, 0o600
)


def free_port():
    """It stays this process's own, so no other runner takes it while its server is yet to start, or down."""
    for serial in itertools.islice(_serials, len(_PORTS)):
        port = _PORTS[serial % len(_PORTS)]
        with contextlib.suppress(OSError), socket.socket() as probe:
            fcntl.lockf(_claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError(f"No port in {_PORTS} is free.")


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
        binary = os.environ.get("SHIM_TEST_SERVER", "redis-server")
        defaults = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--databases", "1024"]
        log = self._log
        log.write_text("")
        self.process = subprocess.Popen([binary, *defaults, "--logfile", log, *self.options], cwd=self.folder)
        wait_until(
            lambda: self.process.poll() is not None or "ready to accept" in log.read_text().lower(),
            message=log.read_text,
        )
        assert self.process.poll() is None, log.read_text()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


def certificate(folder):
    """The files of a self-signed certificate for 127.0.0.1, and of its key."""
    key, cert = folder / "key.pem", folder / "cert.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key]
    subprocess.run(
        ["openssl", "req", "-x509", *new_key, "-out", cert, *subject], check=True, capture_output=True
    )
    return cert, key


@contextlib.contextmanager
def tls_url(folder, mutual=False):
    """The URL of a private server that speaks TLS."""
    (cert, key), port = certificate(folder), free_port()
    files = ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert]
    with RedisServer(folder, "--tls-port", port, *files, "--tls-auth-clients", "yes" if mutual else "no"):
        client = {"ssl_certfile": cert, "ssl_keyfile": key} if mutual else {}
        yield f"rediss://127.0.0.1:{port}/0?{urlencode({'ssl_ca_certs': cert, **client})}"
