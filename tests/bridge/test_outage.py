"""Senders that know no routes, with no Celery worker left."""

from shim import App
from shim.bridge.ops import routes
from tests.support.servers import RedisServer


def test_no_call_is_stranded_when_redis_is_away_and_comes_back_empty(site, tmp_path):
    site.swap("celery", "billing")
    with RedisServer(tmp_path / "core") as core:
        site.env["SHIM_URL"] = core.url()
        run = App(core.url()).store.run
        run(routes.put("shop.emails.receipt", 100))
        ask, _ = site.console(), site.worker("shim", "-c", "1")
        core.kill()
        ask("[welcome.delay('stays').id, charge.delay('swapped').id, receipt.delay(0, 'routed').id]")
        core.start()
        assert site.sides("swapped") == site.sides("routed") == ["shim"]
        assert run(routes.read()).patterns == {"shop.emails.receipt": 100}
        assert site.redis.llen("celery") == 1
