import pytest
from flask import Flask, current_app

from shim.compat import Celery
from tests.bridge.guide import blocks
from tests.rewrite.deploy import there_and_back
from tests.support.clusters import on_cluster


@pytest.mark.skipif(on_cluster(), reason="Real Celery is the bridged app's other side.")
@pytest.mark.parametrize("is_bridged", [False, True], ids=["standalone", "bridged"])
def test_a_rewrite_and_its_undoing_lose_no_call(tmp_path, redis_url, is_bridged):
    account = there_and_back(tmp_path, redis_url, is_bridged=is_bridged)
    assert (account["lost"], account["repeated"], account["wrong"]) == (0, [], [])
    assert set(account["runs by"]) == set(account["answers to"]) == {"celery", "native"}


def test_the_guides_middleware_gives_flasks_context(shim_queue):
    app = Celery(set_as_current=False)
    exec(blocks("native-tasks.md", "python")[2], {"app": app, "flask_app": Flask("shop")})

    async def later():
        return current_app.name

    queue = shim_queue(app)
    jobs = [app.native.task(body).enqueue_sync() for body in (later, lambda: current_app.name)]
    queue.run_sync()
    assert [job.result_sync(0) for job in jobs] == ["shop", "shop"]
