"""Private PostgreSQL and MariaDB servers on free loopback ports."""

import contextlib
import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import sqlalchemy as sa

from tests.support.servers import free_port
from tests.support.waiting import wait_until

ASYNC_DRIVERS = {"postgresql": "asyncpg", "mysql": "aiomysql", "sqlite": "aiosqlite"}


def as_async(url):
    url = sa.make_url(url)
    return url.set(drivername=f"{url.get_backend_name()}+{ASYNC_DRIVERS[url.get_backend_name()]}")


def _program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]]))
    assert found, f"There is no {name}. Run tests/install."
    return found


class _Server:
    """Each `new_url` is an empty database. With `is_durable`, a commit waits for the disk."""

    stop_signal = signal.SIGKILL

    def __init__(self, is_durable=False):
        self.port, self.is_durable = free_port(), is_durable
        self._serials = itertools.count()
        # Neither server runs as root, and no other user may enter pytest's folders.
        self._user = "nobody" if os.getuid() == 0 else None

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="shim-database-")))
            if self._user:
                shutil.chown(self.folder, self._user)
            log = self.folder / "log"
            output = stack.enter_context(log.open("w"))
            self._options = {"user": self._user, "cwd": self.folder, "stdout": output, "stderr": output}
            process = subprocess.Popen(self._prepare(), **self._options)
            stack.callback(process.wait)
            stack.callback(process.send_signal, self.stop_signal)
            self._admin = sa.create_engine(
                self._url(), isolation_level="AUTOCOMMIT", poolclass=sa.pool.NullPool
            )
            wait_until(lambda: process.poll() is not None or self._answers(), message=log.read_text)
            assert process.poll() is None, log.read_text()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _answers(self):
        with contextlib.suppress(sa.exc.OperationalError), self._admin.connect():
            return True

    def new_url(self):
        name = f"shop{next(self._serials)}"
        with self._admin.connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        return self._url(name)


class PostgresServer(_Server):
    stop_signal = signal.SIGQUIT  # It then ends its children, and frees its shared memory.

    def _prepare(self):
        folders = sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)
        create = [_program("initdb", *folders), "-D", "data", "-U", "test", "-A", "trust", "--no-sync"]
        subprocess.run([*create, "-E", "UTF8", "--locale", "C"], check=True, **self._options)
        listen = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [_program("postgres", *folders), "-D", "data", *listen, *([] if self.is_durable else ["-F"])]

    def _url(self, name="postgres"):
        return f"postgresql+psycopg://test@127.0.0.1:{self.port}/{name}"


class MariaServer(_Server):
    def _prepare(self):
        return [
            _program("mariadbd", "/usr/sbin"),
            "--no-defaults",
            f"--datadir={self.folder}",
            f"--socket={self.folder}/socket",
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            "--skip-grant-tables",
            "--character-set-server=utf8mb4",
            "--innodb-log-file-size=8M",
            f"--innodb-flush-log-at-trx-commit={self.is_durable:d}",
        ]

    def _url(self, name=""):
        return f"mysql+pymysql://test@127.0.0.1:{self.port}/{name}"
