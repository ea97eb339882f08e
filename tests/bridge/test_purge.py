"""After an all-at-once swap, a purge leaves a worker nothing to take in."""

import pytest

from tests.bridge.deployment import PURE, STANDALONE


@pytest.mark.parametrize("how", ["command", "control", "flag"])
def test_a_purge_discards_what_celery_left(site, how):
    site.swap_all()
    site.console(PURE)("[charge.apply_async([n], priority=n).id for n in range(10)]")
    ask = site.console(STANDALONE)
    ask("charge.delay('new').id")
    if how == "command":
        assert "Purged 11 messages" in site.shim("purge", "-f", mode=STANDALONE)
    elif how == "control":
        assert ask("app.control.purge()") == 11
    else:
        assert "Erased 11 jobs" in site.shim("worker", "--purge", "--burst", "-c", "1", mode=STANDALONE)
    assert not [key for key in site.redis.keys("celery*") if site.redis.type(key) in ("list", b"list")]
    assert ask("app.control.purge()") == 0
