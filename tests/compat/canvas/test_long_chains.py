"""A long chain keeps its far steps in Redis. It acts as a short one does, and leaves nothing behind."""

import json

import pytest
from kombu import serialization
from kombu.exceptions import ContentDisallowed

from shim.compat import chain, chord, group
from shim.compat._send import stored_steps
from shim.compat.exceptions import ChordError, TaskRevokedError
from shim.core.model.effects import Close
from shim.core.ops import transitions
from shim.interop import long_chains
from tests.compat.canvas.tasks import (
    app,
    count,
    counts_later,
    counts_on_retry,
    ends_chain,
    fails_until,
    label,
    looks_ahead,
    record,
    replaced,
    sends_what_is_due,
    stamps_seen,
)
from tests.support.clusters import node_clients
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("worker")

LONG = 2 * long_chains.MOST_IN_A_MESSAGE


def counts(number=LONG):
    return [count.s() for _ in range(number)]


def around(step):
    """A chain that reaches `step` after it has read a page, and has many pages left."""
    return chain(*counts(10), step, *counts())


def keys(pattern):
    return [key for client in node_clients(app.conf.broker_url) for key in client.keys(pattern)]


def barriers():
    return keys("*:barrier:*")


def results_of(last):
    """In the order of the steps."""
    found = [last]
    while found[-1].parent is not None:
        found.append(found[-1].parent)
    return found[::-1]


@pytest.fixture(autouse=True)
def nothing_is_left():
    yield
    wait_until(lambda: not keys("*:jobs"))
    app.native.discard_sync(*app.native.dead_letters_sync())
    assert barriers() == []


@pytest.mark.parametrize(
    ("part", "times"),
    [(lambda: [count.s()], 100), (lambda: [group(count.s(), count.s()), count.s()], 50)],
    ids=["tasks", "chords"],
)
def test_the_bytes_to_and_from_redis_grow_with_the_length(part, times):
    def traffic():
        stats = [client.info("stats") for client in node_clients(app.conf.broker_url)]
        return sum(each["total_net_input_bytes"] + each["total_net_output_bytes"] for each in stats)

    def cost(parts):
        before, workflow = traffic(), chain([step for _ in range(parts) for step in part()])
        assert workflow.delay(0).get(timeout=120, follow_parents=False) == parts * len(part())
        return traffic() - before

    # Were each step to carry all the later ones, four times the steps would cost about 14 times as much.
    assert cost(4 * times) < 5 * cost(times)


def test_a_task_sees_every_later_step():
    results = results_of(
        chain(*counts(10), looks_ahead.s(), *[label.si(name=n) for n in range(LONG)]).delay(0)
    )
    assert results[10].get(timeout=60) == [result.id for result in reversed(results[11:])]
    assert results[-1].get(timeout=60) == [LONG - 1]


@pytest.mark.parametrize(
    ("step", "adds"),
    [
        (counts_on_retry.s(), 1),
        (replaced.s(by=count.s()), 1),
        (replaced.s(by=chain(counts())), LONG),
        (replaced.s(by=group(counts(2))), 1),
        (chord(counts(2), chain(counts())), 1 + LONG),
        (chord([chain(counts()), count.s()], count.s()), LONG + 1),
    ],
    ids=["retry", "replace", "replace by a long chain", "replace by a group", "long body", "long member"],
)
def test_the_chain_goes_on_after(step, adds):
    assert around(step).delay(0).get(timeout=60) == 10 + adds + LONG


def test_the_chain_goes_on_after_a_step_whose_send_is_put_off(start_canvas_worker):
    with start_canvas_worker("-P", "solo", "-Q", "solo", "-n", "solo@%h"):
        result = chain(count.s(), count.s().set(queue="solo"), counts_later.s(), *counts()).delay(0)
        results_of(result)[1].get(timeout=60)
        wait_until(lambda: not barriers())
        sends_what_is_due.apply_async(queue="solo")
        assert result.get(timeout=60) == 3 + LONG


@pytest.mark.parametrize("how", ["cut", "ignore"])
def test_a_task_can_stop_the_chain(how):
    results = results_of(around(ends_chain.s(how)).delay(0))
    results[9].get(timeout=60)
    wait_until(lambda: not keys("*:jobs"))
    assert {result.state for result in results[11:]} == {"PENDING"}


@pytest.mark.parametrize(
    ("step", "error"),
    [(ends_chain.s("expected"), KeyError), (chord([ends_chain.s("expected")], count.s()), ChordError)],
)
def test_a_failure_reaches_every_later_step_and_one_error_callback(step, error, tmp_path):
    errback = record.si("errback", path=str(tmp_path / "calls"))
    result = around(step).on_error(errback).delay(0)
    with pytest.raises(error):
        result.get(timeout=60, follow_parents=False)
    wait_until(lambda: not keys("*:jobs"))
    assert {later.state for later in results_of(result)[-LONG:]} == {"FAILURE"}
    assert (tmp_path / "calls").read_text() == "errback\n"
    assert barriers() == []


@pytest.mark.parametrize("replayed", [True, False])
def test_a_dead_letter_keeps_the_later_steps(replayed, tmp_path):
    result = around(fails_until.s(str(tmp_path / "mended"))).delay(0)
    letters = wait_until(app.native.dead_letters_sync)
    assert [app.backend.client.ttl(key) > 0 for key in barriers()] == [True]
    if replayed:
        (tmp_path / "mended").touch()
        app.native.replay_sync(*letters)
        wait_until(lambda: app.AsyncResult(result.id).result == 10 + LONG)


@pytest.mark.parametrize("replayed", [True, False])
def test_a_dead_join_keeps_the_later_steps(start_canvas_worker, replayed, tmp_path):
    header, mended = [step.set(queue="joins") for step in counts(2)], tmp_path / "mended"
    with start_canvas_worker("-P", "solo", "-Q", "joins", "-n", "joins@%h", CANVAS_JOINS_NEED=str(mended)):
        result = chain([chord(header, count.s()), *counts()], app=app).delay(0)  # `app` keeps it as given.
        letters = wait_until(app.native.dead_letters_sync)
        assert [app.backend.client.ttl(key) for key in barriers()] == [-1, -1]  # It never got its verdict.
        if replayed:
            mended.touch()
            app.native.replay_sync(*letters)
            assert result.get(timeout=60, follow_parents=False) == 2 + LONG


@pytest.mark.parametrize(
    "end", [lambda step: step.revoke(), lambda _: app.control.purge()], ids=["revoke", "purge"]
)
def test_a_waiting_step_that_is_ended_ends_the_chain(end):
    results = results_of(around(count.s().set(countdown=3600)).delay(0))
    results[9].get(timeout=60)
    end(results[10])
    with pytest.raises(TaskRevokedError):
        results[-1].get(timeout=60, follow_parents=False)


def test_a_chain_whose_pages_were_evicted_fails():
    app.native.store.run(transitions.pause("celery"))
    result = chain(counts()).delay(0)
    app.backend.client.delete(*barriers())
    app.native.store.run(transitions.pause("celery", False))
    with pytest.raises(Exception, match="no longer in Redis"):
        result.get(timeout=60, follow_parents=False)


def test_pages_are_encoded_as_messages_are_and_only_accepted_ones_are_read():
    serialization.register("reversed", lambda value: json.dumps(value)[::-1], None, "application/x-reversed")
    try:
        steps, effects, _ = long_chains.shorten([dict(step) for step in counts()], "reversed")
    finally:
        serialization.unregister("reversed")
    assert all(count.name[::-1].encode() in page.value for page in effects[1:])
    app.native.store.run(transitions.enqueue(effects))
    with pytest.raises(ContentDisallowed):
        stored_steps.complete(app, steps)
    app.native.store.run(transitions.enqueue([Close(effects[0].barrier)]))


def test_steps_with_stamps_and_serializers_of_their_own(start_canvas_worker):
    steps = [step.set(queue="msgpack", serializer="msgpack") for step in counts(10)]
    workflow = chain(*steps, *counts(), stamps_seen.s()).stamp(run=7)
    with start_canvas_worker("-P", "solo", "-Q", "msgpack", "-n", "msgpack@%h", CANVAS_ACCEPT="json msgpack"):
        # The other worker accepts only JSON.
        assert workflow.delay(0).get(timeout=60) == [10 + LONG, {"run": 7}]
