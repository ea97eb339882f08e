"""Settings that few applications set, and each for a reason."""

import threading

import pytest
from kombu import Connection
from kombu.exceptions import OperationalError

from shim import ConfigError
from shim.compat import Celery, group
from shim.core.redis import outages
from shim.interop import send_retries
from tests.support.processes import Process
from tests.support.servers import RedisServer


def new_app(url, **settings):
    app = Celery(broker=url, set_as_current=False)
    app.conf.update(settings)
    return app


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        ({}, None),
        ({"retry": False}, 0.25),
        ({"retry_policy": {"max_retries": 0}}, 0.25),
        ({"retry_policy": {"max_retries": None}}, float("inf")),
        (
            {"retry_policy": {"max_retries": 5, "interval_start": 1, "interval_step": 2, "interval_max": 6}},
            21,
        ),
        ({"retry_policy": {"max_retries": 5, "interval_start": 1, "interval_step": 0}}, 5),
    ],
)
def test_a_retry_policy_is_the_sum_of_its_intervals(options, seconds):
    assert send_retries.patience(new_app("memory://").conf, options) == seconds


def test_a_send_gives_up_or_waits_as_its_policy_says(tmp_path, monkeypatch):
    with RedisServer(tmp_path) as server:
        server.kill()
        monkeypatch.setattr(outages, "PATIENCE", 3600)
        hasty = new_app(server.url(), task_publish_retry=False)
        for send in (
            lambda: hasty.send_task("a"),
            group(hasty.signature("a"), hasty.signature("b"), app=hasty).delay,
            lambda: new_app(server.url()).send_task("a", retry=False),
        ):
            with pytest.raises(OperationalError):
                send()

        monkeypatch.setattr(outages, "PATIENCE", 0)
        patient = new_app(server.url(), task_publish_retry_policy={"max_retries": None})
        restart = threading.Timer(0.3, server.start)
        restart.start()
        patient.send_task("a")
        restart.join()
        assert patient.native.queue_size_sync("celery") == 1


def test_a_connection_with_another_key_prefix_is_refused(redis_url):
    elsewhere = Connection(redis_url, transport_options={"global_keyprefix": "other:"})
    with pytest.raises(ConfigError, match="global_keyprefix"):
        new_app(redis_url).send_task("a", connection=elsewhere)


def test_connections_to_the_old_broker_log_in_and_fail_over_as_configured():
    app = new_app("amqp://", broker_login_method="EXTERNAL", broker_failover_strategy="shuffle")
    info = app.connection_for_write().info()
    assert (info["login_method"], info["failover_strategy"]) == ("EXTERNAL", "shuffle")


def test_a_missing_queue_gets_the_configured_type_of_exchange():
    app = new_app("memory://", task_create_missing_queue_exchange_type="topic")
    assert app.amqp.queues["new"].exchange.type == "topic"


APP = """
import os
from shim.compat import Celery

app = Celery("shop", broker=os.environ["OLD"])
app.conf.broker_transport_options = {"global_keyprefix": os.environ["PREFIX"]}
"""


def test_apps_that_a_key_prefix_kept_apart_do_not_share_a_shim_url_unawares(redis_url, tmp_path):
    (tmp_path / "prefixed.py").write_text(APP)

    def worker(prefix):
        env = {"OLD": f"{redis_url}?client_name=old", "SHIM_URL": redis_url, "PREFIX": prefix}
        return Process(
            "-m", "shim", "-A", "prefixed", "worker", "-P", "solo", "-l", "info", cwd=tmp_path, env=env
        )

    with worker("shop:") as first:
        first.wait_for("ready.")
        with worker("blog:") as second:
            assert second.wait(60) != 0
            assert "its own shim_namespace" in second.output()
