import pytest

from tests.canvas import tasks
from tests.support.processes import Process


@pytest.fixture(scope="session")
def start_canvas_worker(new_redis_url):
    url = new_redis_url()
    tasks.app.conf.update(broker_url=url, result_backend=url)

    def start(*flags, **env):
        command = ("-m", "shim", "-A", "tests.canvas.tasks", "worker", "-l", "info", *flags)
        return Process(*command, env={"CANVAS_URL": url, **env})

    return start


@pytest.fixture(scope="module")
def worker(start_canvas_worker):
    # The last module's worker was killed, perhaps in the middle of a workflow.
    tasks.app.backend.client.flushdb()
    with start_canvas_worker("-c", "2") as process:
        yield process.wait_for("ready")
