"""Two apps on one database, kept apart by the settings that do so on Celery. And other rare settings."""

import os
import signal
import threading

import pytest
from kombu import Exchange, Queue

from tests.parity.harness import WAIT, make_app, note, notes, wait_for_control
from tests.support.waiting import wait_until


def echo(value):
    return value


def neighbour(name, **settings):
    made = make_app("neighbours", task_default_queue=name, worker_send_task_events=True, **settings)
    made.task(name="echo", shared=False)(echo)
    return made


ours = neighbour("ours", control_exchange="ours", event_exchange="ours-events", event_serializer="pickle")
theirs = neighbour("theirs", worker_deduplicate_successful_tasks=True)
prefixed = neighbour("prefixed", broker_transport_options={"fanout_prefix": "prefixed."})


@theirs.task(name="dies late", bind=True, acks_late=True, reject_on_worker_lost=True, shared=False)
def dies_late(self):
    if note("dies late", "ran") == 1:
        self.backend.store_result(self.request.id, "first", "SUCCESS")
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture(scope="module")
def workers(start_module_worker):
    started = {
        name: start_module_worker(f"{__name__}:{name}", "-n", f"{name}@host", ready=None)
        for name in ("ours", "theirs")
    }
    for app in (ours, theirs):
        wait_for_control(app)
    return started


def test_each_app_pings_only_its_own_workers(workers):
    for app, names in ((ours, ["ours@host"]), (theirs, ["theirs@host"]), (prefixed, [])):
        assert [
            name for reply in app.control.ping(timeout=WAIT if names else 0.2, limit=1) for name in reply
        ] == names
    assert not ours.control.ping(["theirs@host"], timeout=0.2)


def test_a_revoke_leaves_the_other_apps_calls_alone(workers):
    by_id = theirs.send_task("echo", ["by id"], countdown=0.5)
    ours.control.revoke(by_id.id, reply=True, timeout=WAIT, limit=1)
    ours.control.revoke_by_stamped_headers({"user": "7"}, reply=True, timeout=WAIT, limit=1)
    stamped = theirs.signature("echo", ["stamped"])
    stamped.stamp(user="7")
    assert stamped.delay().get(WAIT) == "stamped"
    wait_until(lambda: by_id.state == "SUCCESS", WAIT)


def test_events_reach_only_their_own_app_in_its_own_serializer():
    heard = []

    def is_heard():
        for app, value in ((theirs, "theirs"), (prefixed, "prefixed"), (ours, {1, 2})):
            with app.events.default_dispatcher(hostname="sender") as dispatcher:
                dispatcher.send("shop-noted", value=value)
        return len(heard) > 1

    with ours.connection_for_read() as connection:
        receiver = ours.events.Receiver(
            connection, {"shop-noted": lambda event: heard.append(event["value"])}
        )
        listening = threading.Thread(target=receiver.capture, kwargs={"wakeup": False}, daemon=True)
        listening.start()
        wait_until(is_heard, WAIT)
        receiver.should_stop = True
        listening.join(WAIT)
    assert all(value == {1, 2} for value in heard)


def test_a_call_whose_success_is_stored_is_not_run_again(workers):
    result = dies_late.delay()
    # Celery 5.7 notices sooner, as it finds the child dead.
    noticed = "already completed successfully", "succeeded before the worker was lost"
    wait_until(lambda: any(line in workers["theirs"].output() for line in noticed), WAIT)
    assert (result.get(WAIT), notes("dies late")) == ("first", ["ran"])


def test_a_call_is_routed_by_the_queues_that_it_declares(workers):
    bound = Queue("theirs", Exchange("by-topic", "topic"), "echo.#")
    sent = prefixed.send_task(
        "echo", ["declared"], exchange="by-topic", routing_key="echo.a", declare=[bound]
    )
    assert sent.get(WAIT) == "declared"


def test_a_shutdown_stops_only_its_own_workers(workers):
    ours.control.shutdown()
    workers["ours"].wait(WAIT)
    assert theirs.send_task("echo", [1]).get(WAIT) == 1
    assert theirs.control.ping(timeout=WAIT, limit=1)
