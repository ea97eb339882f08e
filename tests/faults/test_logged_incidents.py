"""An application that listens to the `celery` logger hears of each incident once, in both modes."""

import pytest

from shim.compat import Celery
from tests.support.processes import Process
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

APP = """
import logging.config, os
from shim.compat import Celery, signals
from shim.core.redis import outages

outages.PATIENCE = 0
app = Celery(broker=os.environ["URL"], backend=os.environ["URL"])

@signals.setup_logging.connect
def only_celery(**_):
    logging.config.dictConfig({
        "version": 1,
        "formatters": {"plain": {"format": "heard %(levelname)s %(message)s"}},
        "handlers": {"out": {"class": "logging.StreamHandler", "formatter": "plain"}},
        "loggers": {"celery": {"handlers": ["out"], "level": "INFO"}},
    })

@app.task(name="dies")
def dies():
    os._exit(3)

@app.task(name="vast")
def vast():
    value = ["a" * 1000]
    for _ in range(22):
        value = [value, value]
    return value
"""


@pytest.mark.parametrize("env", [{}, {"SHIM_BRIDGE": "1"}], ids=["standalone", "bridged"])
def test_a_replaced_child_a_dead_child_and_an_outage(env, tmp_path):
    (tmp_path / "incidents.py").write_text(APP)
    command = ["-m", "shim", "-A", "incidents", "worker", "-c", "3", "--max-memory-per-child", "1000"]
    with (
        RedisServer(tmp_path / "redis") as server,
        Process(*command, cwd=tmp_path, env={**env, "URL": server.url()}) as worker,
    ):
        app = Celery(broker=server.url(), backend=server.url(), set_as_current=False)
        assert "same parts" in str(app.send_task("vast").get(60, propagate=False))
        worker.wait_for("heard WARNING A child is replaced for exceeding the memory limit")
        assert "exitcode 3" in str(app.send_task("dies").get(60, propagate=False))
        assert worker.output().count("heard ERROR Slot") == 1
        server.kill()
        worker.wait_for("heard ERROR Redis at")
        server.start()
        wait_until(lambda: app.control.ping(limit=1))
        # Its four processes share no lock, so two that notice in the same instant both say so.
        assert worker.output().count("Trying again") <= 2
