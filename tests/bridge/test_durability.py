"""Calls do not move from a durable broker to a Redis that would lose them."""

import pytest

from shim import ConfigError
from shim.bridge.ops import drain, routes, set_route
from shim.compat import Celery
from shim.core.ops import leases
from shim.interop import durability
from tests.support.servers import RedisServer, free_port
from tests.support.waiting import wait_until

REFUSAL = "neither an append-only file nor a replica.*appendonly yes.*SHIM_ALLOW_DATA_LOSS=1"


def on_rabbitmq(redis_url, **settings):
    """Nothing listens at the broker's address, and nothing here connects to it."""
    app = Celery(broker=f"amqp://127.0.0.1:{free_port()}", set_as_current=False)
    app.conf.update(shim_url=redis_url, **settings)
    return app


def test_every_way_in_is_refused_and_no_way_back(redis_url, monkeypatch):
    app = on_rabbitmq(redis_url)
    run = app.native.store.run
    run(leases.register_worker("w", 600, ["celery"], {"name": "w", "tasks": ["a.new", "a.held", "b"]}))
    run(routes.offer({"a.new": "unswapped", "a.held": "swapped", "b": "unswapped"}, ["celery"]))
    monkeypatch.setattr(routes, "CACHE_LIFE", -1)
    set_route.apply(app, "a.held", "celery")
    for way_in in (
        lambda: set_route.apply(app, "a.*", "shim"),
        lambda: set_route.apply(app, "b", "1%"),
        lambda: set_route.forget(app, "a.held"),
        lambda: drain.open_drain(app, ["celery"], False),
    ):
        with pytest.raises(ConfigError, match=REFUSAL):
            way_in()
    assert run(routes.read()).patterns == {"a.held": 0}

    monkeypatch.setenv("SHIM_ALLOW_DATA_LOSS", "1")
    set_route.apply(app, "a.*", "shim")
    monkeypatch.delenv("SHIM_ALLOW_DATA_LOSS")
    for target in ("50%", "celery"):
        set_route.apply(app, "a.*", target)
    set_route.forget(app, "a.*")


def test_a_server_that_hides_config_is_judged_by_info(tmp_path):
    hosted = ("--rename-command", "CONFIG", "")
    with RedisServer(tmp_path / "a", *hosted, "--appendonly", "yes") as server:
        assert durability.refusal(on_rabbitmq(server.url())) is None
    with RedisServer(tmp_path / "b", *hosted, "--repl-diskless-sync-delay", "0") as server:
        app = on_rabbitmq(server.url())
        assert durability.refusal(app)
        with RedisServer(tmp_path / "c", "--replicaof", "127.0.0.1", server.port):
            wait_until(lambda: durability.refusal(app) is None)


def test_a_server_that_hides_info_gets_a_warning(tmp_path, caplog):
    with RedisServer(tmp_path, "--rename-command", "INFO", "") as server:
        assert durability.refusal(on_rabbitmq(server.url())) is None
    assert "does not say whether" in caplog.text


def test_a_broker_that_kept_nothing_either_is_no_reason_to_refuse(redis_url):
    assert durability.refusal(Celery(broker=redis_url, set_as_current=False)) is None
    assert durability.refusal(on_rabbitmq(redis_url, task_default_delivery_mode="transient")) is None
