"""Where a job joins its queue when it falls due."""

from shim.core.model import outcome
from shim.core.ops import queries
from tests.faults.machine import new_consumer
from tests.support.waiting import wait_until


def run_order(app, **delays):
    """Send these in order, and take them one by one once all are due."""
    for name, delay in delays.items():
        (app.ref(name, delay=delay) if delay else app.ref(name)).enqueue_sync()
    wait_until(lambda: app.store.run(queries.sizes())["default"].ready == len(delays))
    consumer, order = new_consumer(app, "worker", "consumer", ["default"]), []
    while claimed := app.store.run(consumer.exchange(1)):
        order.append(claimed[0].delivery.name)
        consumer.settle(claimed[0], outcome.finished([], "succeeded"))
    return order


def test_it_passes_the_jobs_that_were_sent_after_it_and_no_others(app):
    assert run_order(app, first=0, delayed=0.05, later=0, last=0) == ["first", "delayed", "later", "last"]


def test_delayed_jobs_stay_in_the_order_in_which_they_fell_due(app):
    order = run_order(app, slow=1.5, quick=0.01, later=0, last=0)
    assert (order[0], order[-1]) == ("quick", "last")
