"""What workflows put in Redis."""

import json

import pytest
from kombu.exceptions import EncodeError

from shim.compat import Celery, chain, chord, group
from shim.core.model.effects import Put
from shim.interop import gateway, messages
from tests.support.clusters import node_clients
from tests.support.waiting import wait_until


@pytest.fixture
def app(redis_url):
    return Celery("layout", broker=redis_url, backend=redis_url, set_as_current=False)


@pytest.fixture
def step(app):
    return app.signature("step")


def jobs_of(workflow):
    with gateway.collecting() as effects:
        workflow.delay()
    return [effect.envelope for effect in effects if isinstance(effect, Put)]


def test_the_body_is_stored_once_however_large_the_header(step):
    body = step.clone(("x" * 10_000,))
    sizes = [len(job.payload) for job in jobs_of(chord([step] * 100, body))]
    assert sum(size > 1000 for size in sizes) == 1
    assert len(sizes) == 101


def test_a_chain_sends_only_its_first_step(step):
    assert len(jobs_of(chain([step] * 50))) == 1


def test_a_long_pipeline_of_chords_does_not_nest(step):
    workflow = chain([part for _ in range(500) for part in (group(step, step), step)])
    assert len(jobs_of(workflow)) == 3


def test_a_generator_inside_a_larger_send_needs_no_watch(step):
    assert len(jobs_of(group([chord((step for _ in range(2)), step)]))) == 3


def test_sending_changes_no_signature(step):
    workflow = chain(step, group([step]), chord([step | step], group(step, step)), step, link_error=step)
    before = json.dumps(workflow)
    jobs_of(workflow)
    assert json.dumps(workflow) == before


def test_the_join_waits_on_the_first_members_queue(step):
    join, *_ = jobs_of(chord([step.clone(queue="near")], step.clone(queue="far")))
    assert (join.queue, join.waits_on is not None) == ("near", True)


@pytest.mark.parametrize("make", [group, lambda members: chord(members, members[0])])
def test_a_member_that_cannot_be_encoded_sends_nothing(app, step, make):
    with pytest.raises(EncodeError):
        make([step, step.clone((object(),))]).delay()
    assert app.control.purge() == 0


def test_a_finished_chord_leaves_no_barrier(worker):
    from tests.compat.canvas.tasks import app, label

    assert chord([label.s(name=n) for n in range(300)], label.si(name="end"))().get(timeout=60) == ["end"]
    wait_until(lambda: not any(client.keys("*barrier*") for client in node_clients(app.conf.broker_url)))


def test_groups_survive_msgpack(app, step):
    app.conf.task_serializer = "msgpack"
    (job,) = jobs_of(step | group(step, step))
    message = messages.unpack(job.payload, job.id, job.name, job.queue)
    _, _, embed = message.decode({"application/x-msgpack"})
    assert len(app.signature(embed["chain"][0])) == 2
