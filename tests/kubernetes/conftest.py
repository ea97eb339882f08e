import contextlib
import http.client

import pytest

from shim import App
from shim.bridge.ops import routes
from shim.compat import Celery
from tests.support.processes import ROOT, Process
from tests.support.servers import free_port
from tests.support.waiting import wait_until


class Pod(contextlib.ExitStack):
    """A worker of `app.py`, and its health port."""

    def __init__(self, mode, url, folder):
        super().__init__()
        self.mode, self.folder, self.port, self.core = mode, folder, free_port(), App(url)
        self.url = url
        self.env = {"POD_MODE": mode, "POD_QUEUE": url, "POD_FOLDER": str(folder)}
        if mode == "bridged":
            self.env["SHIM_BRIDGE"] = "1"
            self.core.store.run(routes.put("*", 100))

    def run(self, *words):
        argv = ["-m", "shim", "-A", "tests.kubernetes.app:app", *words]
        return self.enter_context(Process(*argv, cwd=ROOT, env=self.env))

    def start(self, *flags):
        return self.run("worker", *flags, "--health-port", self.port, "--health-host", "127.0.0.1")

    def get(self, path, **headers):
        """The status and the text, or None and the error."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as client:
            try:
                client.request("GET", path, headers=headers)
                response = client.getresponse()
            except OSError as error:
                return None, repr(error)
            return response.status, response.read().decode()

    def wait_for(self, path, status, text=""):
        def is_so():
            found, body = self.get(path)
            return found == status and text in body

        wait_until(is_so, message=lambda: f"{path} gives {self.get(path)}")

    def send(self, name, *args, **options):
        if self.mode == "native":
            return self.core.ref(name).enqueue_sync(*args)
        celery = Celery("pod", broker=self.url, task_default_queue="default", set_as_current=False)
        return celery.send_task(name, args, **options)

    @contextlib.contextmanager
    def gate(self, name):
        """The app waits at this gate until the block ends. It gives a function that waits for that."""
        (self.folder / name).touch()
        yield lambda: wait_until((self.folder / f"{name}.reached").exists)
        (self.folder / name).unlink()


@pytest.fixture
def new_pod(redis_url, tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda mode, url=redis_url: stack.enter_context(Pod(mode, url, tmp_path))
