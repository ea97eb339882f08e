import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from tests.support.servers import free_port
from tests.support.waiting import wait_until

# Debian's wrapper on PATH would switch to the system's user and folders.
SCRIPT = Path(os.environ.get("SHIM_TEST_RABBITMQ", "/usr/lib/rabbitmq/bin/rabbitmq-server"))


class RabbitServer:
    """A private node on free loopback ports, with its own port mapper. Each `new_url` is an empty vhost."""

    def __init__(self, folder, vhosts=20):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self._vhosts = [f"v{number}" for number in range(vhosts)]
        self._processes = []

    def new_url(self):
        return f"amqp://test:test@127.0.0.1:{self.port}/{self._vhosts.pop()}"

    def __enter__(self):
        assert SCRIPT.exists(), (
            f"Install rabbitmq-server, or name its script in SHIM_TEST_RABBITMQ: no {SCRIPT}"
        )
        folder, mapper_port = self.folder, str(free_port())
        rights = {"user": "test", "configure": ".*", "write": ".*", "read": ".*"}
        definitions = {
            "users": [{"name": "test", "password": "test", "tags": []}],
            "vhosts": [{"name": name} for name in self._vhosts],
            "permissions": [{**rights, "vhost": name} for name in self._vhosts],
        }
        (folder / "definitions.json").write_text(json.dumps(definitions))
        (folder / "plugins").write_text("[].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.default = 127.0.0.1:{self.port}\n"
            f"load_definitions = {folder / 'definitions.json'}\n"
        )
        env = {
            **os.environ,
            "HOME": str(folder),
            "ERL_EPMD_PORT": mapper_port,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": f"shim{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": os.devnull,
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-start_epmd false "
            "-kernel inet_dist_use_interface {127,0,0,1} +S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
        }
        log = folder / "output.log"
        try:
            with log.open("w") as output:
                for command in (["epmd", "-port", mapper_port], [SCRIPT]):
                    options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
                    self._processes.append(
                        subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **options)
                    )
            node = self._processes[-1]
            wait_until(
                lambda: node.poll() is not None or "startup complete" in log.read_text(), 170, log.read_text
            )
            assert node.poll() is None, log.read_text()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
