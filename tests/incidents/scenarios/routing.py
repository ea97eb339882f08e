"""Queues, exchanges and remote control."""

import enum
import threading

import pytest
from kombu import Exchange, Queue

from tests.incidents.harness import cases, echo, held, release, report, shared_worker
from tests.parity.harness import WAIT, app, note, notes, wait_for_control


class Name(str, enum.Enum):  # noqa: UP042
    """Formatting a member gives `Name.OTHER`, and not its value."""

    OTHER = "other"
    ECHO = echo.name
    ID = "an-id-from-an-enum"
    STATE = "HALF_DONE"


class Urgency(enum.IntEnum):
    LOW = 6


@app.task(bind=True)
def reports_a_state(self):
    self.update_state(state=Name.STATE)
    return self.AsyncResult(self.request.id).state


@report("PostHog/posthog/pull/22973")
@shared_worker
@cases(
    "send",
    queue=lambda: echo.apply_async(("HALF_DONE",), queue=Name.OTHER),
    name=lambda: app.send_task(Name.ECHO, ("HALF_DONE",)),
    id=lambda: echo.apply_async(("HALF_DONE",), task_id=Name.ID),
    priority=lambda: echo.apply_async(("HALF_DONE",), priority=Urgency.LOW),
    chain=lambda: (echo.s("HALF_DONE").set(queue=Name.OTHER) | echo.s().set(queue=Name.OTHER)).delay(),
    state=lambda: reports_a_state.delay(),
)
def test_a_name_is_a_member_of_an_enum(send):
    assert send().get(timeout=WAIT) == "HALF_DONE"


def declare_an_enum_queue(app):
    app.conf.update(task_queues=[Queue(Name.OTHER)], task_default_queue=Name.OTHER)


@report("ITISFoundation/osparc-simcore/issues/8290")
def test_the_settings_name_queues_with_an_enum(site):
    declare_an_enum_queue(site.app)
    site.worker(configure=declare_an_enum_queue)
    assert site.run(echo, 1) == 1


@report("akira/exq/issues/487")
def test_a_worker_serves_two_thousand_queues_with_odd_names(site):
    odd = ["{tag}", "a:b", "tenant é*", "ready:x"]
    site.worker("-Q", ",".join([*(f"tenant-{n}" for n in range(2000)), *odd]))
    for queue in ["tenant-0", "tenant-1999", *odd]:
        assert site.run(echo, queue, queue=queue) == queue


def bind_a_queue(app):
    app.conf.task_queues = [Queue("orders", Exchange("events", type="direct"), routing_key="order.paid")]


@report("celery/celery/issues/4236")
def test_only_the_consuming_service_knows_the_binding(site):
    site.worker(configure=bind_a_queue)
    assert site.run(echo, 1, exchange="events", routing_key="order.paid") == 1


@app.task(bind=True)
def held_with(self, _):
    note(self.request.id, "started")
    notes(f"release-{self.request.id}", 1)


@report("celery/celery/issues/6672")
@cases("value", object=threading.ThreadError, bytes=b"\xff", surrogate="\udce9", big=2**100)
def test_inspect_lists_calls_with_odd_arguments(site, value):
    site.settings["accept_content"] = ["json", "pickle"]
    site.worker("-E")
    wait_for_control(site.app)
    running = site.send(held_with, value, serializer="pickle")
    site.send(held_with, value, serializer="pickle", countdown=600)
    notes(running.id, 1)
    inspect = site.app.control.inspect(timeout=5, limit=1)
    for reply in (inspect.active(safe=True), inspect.active(), inspect.scheduled()):
        assert [len(calls) for calls in reply.values()] == [1]
    release(running)


@report("celery/celery/issues/3086")
def test_twenty_thousand_ids_are_revoked_at_once(site):
    site.worker()
    wait_for_control(site.app)
    running = site.send(held)
    notes(running.id, 1)
    waiting = site.send(echo, 1)
    site.app.control.revoke([waiting.id, *map(str, range(20_000))], reply=True, limit=1, timeout=WAIT * 2)
    release(running)
    with pytest.raises(Exception, match="revoked"):
        waiting.get(timeout=WAIT)
    assert site.run(echo, 2) == 2
