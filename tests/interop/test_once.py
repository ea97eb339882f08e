"""Debounce, uniqueness and idempotency keys on Celery tasks, in both modes."""

from tests.interop.test_keys import pytestmark, site  # noqa: F401

CALLS = """
from shim import ConfigError, gather
from shim.compat import group
from tests.support.waiting import wait_until

results = [index.delay("a", 1), index.s("a", 2).delay(), app.send_task("index", ["a", 3])]
jobs = [index.enqueue_sync("a", 4), *app.native.enqueue_many_sync([index.call("a", 5), index.call("b")])]
assert {each.id for each in results + jobs[:2]} == {results[0].id} != {jobs[2].id}
assert results[0].id == notes.get("stranger's")
assert index.options(debounce=0.001).enqueue_sync("a", 6).result_sync(60) == 6
assert [each.get(60) for each in results] == [6, 6, 6]

waiting = index.delay("flaky", 1)
assert index.apply_async(("flaky", 2), task_id="own").get(60) == 2 and waiting.state == "PENDING"
assert group(index.s("c", 1), index.s("c", 2)).delay().get(60) == [1, 2]

once = pay.options(idempotency_key="order-7", job_id="payment")
assert once.enqueue_sync(1).result_sync(60) == once.enqueue_sync(2).result_sync(60) == 1
repeat = pay.apply_async((3,), headers={"shim_idempotency_key": "order-7"})
assert (repeat.id, repeat.get(60)) == ("payment", 1)
flow = pay.options(idempotency_key="chain").call(4).then(pay)
first, second = app.native.enqueue_many_sync([flow, flow])
assert first == second and second.result_sync(60) == 4
fan = gather([pay.options(idempotency_key="fan").call(5), pay.call(5)])
assert fan.enqueue_sync() == fan.enqueue_sync() and fan.enqueue_sync().result_sync(60) == [5, 5]
try:
    (pay.s(9).set(headers={"shim_idempotency_key": "k"}) | pay.s()).delay()
except ConfigError as error:
    notes.set("refused", str(error))

notes.set("hold the retry", 1)
first = rebuild.delay("flaky")
wait_until(lambda: first.state == "RETRY")
assert rebuild.delay(full=False, shop="flaky").id == first.id
notes.rpush("retry released", 1)
notes.set("unique", first.id)
ended = rebuild.delay("a")
ended.get(60)
assert rebuild.delay("a").id != ended.id
notes.rpush("released", 1, 2)
"""


def test_calls_share_a_job(site):  # noqa: F811
    site.worker("one", "-c", "2")
    site.notes.set("stranger's", site.stranger.send_task("index", [], {"shop": "a"}).id)
    site.run(CALLS)
    assert sorted(site.noted("indexed", 4)) == ["a 6", "c 1", "c 2", "flaky 2"]
    assert site.noted("paid", 5) == ["1", "4", "4", "5", "5"]
    assert "then()" in site.notes.get("refused")
    assert site.stranger.send_task("rebuild", ["flaky", False]).id == site.notes.get("unique")
    assert site.noted("rebuilt", 3) == ["flaky", "a", "a"]


def test_a_retry_starts_once_the_run_that_sent_it_has_stored_its_state(site):  # noqa: F811
    site.worker("one", "-c", "2")
    assert site.stranger.send_task("hasty").get(60) == 1
    assert site.noted("overtaken", 1) == ["0"]
