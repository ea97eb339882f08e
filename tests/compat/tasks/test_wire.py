"""The payload's format and its limits."""

import multiprocessing
import zlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from kombu.exceptions import ContentDisallowed, DecodeError, EncodeError

from shim import PayloadError
from shim.compat import Celery
from shim.core.model import effects
from shim.interop import bodies, gateway, messages

JSON = {"application/json"}
UNTIMED = settings(deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow])

plain = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text()
    | st.binary()
    | st.dates()
    | st.decimals(allow_nan=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def app():
    return Celery(broker="memory://", set_as_current=False)


def sent(app, *args, **options):
    with gateway.collecting() as collected:
        app.send_task("shop.tasks.add", args, **options)
    return collected[0].envelope


def message_of(job):
    return messages.unpack(job.payload, job.id, job.name, job.queue)


def test_a_plain_call_is_small(app):
    assert len(sent(app, 1, 2, origin="gen12345@web-1").payload) < 220


@settings(UNTIMED, max_examples=60)
@given(plain, plain)
def test_arguments_and_headers_come_back_as_they_went(app, argument, header):
    message = message_of(sent(app, argument, headers={"custom": header}))
    assert message.decode(JSON)[0] == [argument]
    assert message.headers["custom"] == header


@settings(UNTIMED, max_examples=300)
@given(st.integers(0, 200), st.integers(0, 8), st.binary(max_size=8))
def test_a_damaged_payload_is_only_ever_a_decode_error(app, at, cut, noise):
    job = sent(app, 1, task_id="id", origin="o", reply_to="r")
    try:
        message = messages.unpack(
            job.payload[:at] + noise + job.payload[at + cut :], job.id, job.name, job.queue
        )
        args, kwargs, embed = message.decode(JSON)
    except (DecodeError, ContentDisallowed):
        return
    assert (type(args), type(kwargs), type(embed)) == (list, dict, dict)


def test_an_argument_that_contains_itself_is_refused(app):
    loop = []
    loop.append(loop)
    with pytest.raises(PayloadError, match="Circular"):
        sent(app, loop)


def test_a_forked_sender_names_itself(app):
    def origin():
        return message_of(sent(app)).headers["origin"]

    parent, forking = origin(), multiprocessing.get_context("fork")
    answers = forking.SimpleQueue()
    child = forking.Process(target=lambda: answers.put(origin()))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert answers.get() == f"gen{child.pid}@{parent.partition('@')[2]}"


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_nesting_is_limited_at_the_sender(app):
    assert message_of(sent(app, nested(400))).decode(JSON)[0] == [nested(400)]
    with pytest.raises(PayloadError, match="more than 500 levels"):
        sent(app, nested(500))
    with pytest.raises(EncodeError):
        sent(app, nested(100_000))


def test_size_is_limited_at_the_sender_before_and_after_compression(app, monkeypatch):
    monkeypatch.setattr(effects, "MAX_PAYLOAD", 10_000)
    monkeypatch.setattr(bodies, "MAX_BODY_BYTES", 100_000)
    assert sent(app, "x" * 50_000, compression="gzip")
    with pytest.raises(EncodeError, match="the limit is 10,000"):
        sent(app, "x" * 50_000)
    with pytest.raises(EncodeError, match="the limit is 100,000"):
        sent(app, "x" * 100_000, compression="gzip")


@pytest.mark.parametrize("method", ["gzip", "bzip2", "lzma"])
def test_decompression_stops_at_the_limit(app, monkeypatch, method):
    message = message_of(sent(app, "x" * 100_000, compression=method))
    monkeypatch.setattr(bodies, "MAX_BODY_BYTES", 1000)
    with pytest.raises(DecodeError, match="more than the limit of 1,000 bytes"):
        message.decode(JSON)


def test_a_damaged_or_unknown_compression_is_refused(app):
    with pytest.raises(DecodeError):
        bodies.decode(zlib.compress(b"[1]")[::-1], "application/json", "utf-8", "application/x-gzip", JSON)
    with pytest.raises(PayloadError, match="No compression is registered as 'zip'"):
        sent(app, compression="zip")


def test_a_header_that_cannot_be_sent_is_refused(app):
    with pytest.raises(EncodeError, match="A header or option"):
        sent(app, headers={"user": object()})


def test_a_countdown_is_timed_by_redis_and_an_eta_is_absolute(app):
    relative = sent(app, countdown=100, expires=200)
    assert (relative.at, relative.expires_at) == (None, None)
    assert relative.expires_in - relative.delay == pytest.approx(100, abs=30)
    absolute = sent(app, eta="2030-01-01T01:00:00+01:00", expires="2030-01-02")
    assert (absolute.delay, absolute.at, absolute.expires_at) == (None, 1893456000, 1893456000 + 86400)


@pytest.mark.parametrize("options", [{"eta": "soon"}, {"countdown": float("nan")}, {"expires": float("inf")}])
def test_a_time_that_is_none_is_refused(app, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        sent(app, **options)


def test_a_countdown_may_be_text_as_from_the_environment(app):
    assert sent(app, countdown=" 300 ").delay == pytest.approx(300, abs=60)


def test_a_batch_that_fails_sends_nothing(redis_url):
    app = Celery(broker=redis_url, set_as_current=False)
    with pytest.raises(EncodeError), gateway.batch(app):
        app.send_task("first")
        app.send_task("second", [object()])
    assert app.native.queue_size_sync() == 0


def test_a_batch_leaves_another_queues_sends_alone(new_redis_url):
    ours, theirs = (Celery(broker=new_redis_url(), set_as_current=False) for _ in range(2))
    with gateway.batch(ours):
        theirs.send_task("elsewhere")
    assert (ours.native.queue_size_sync(), theirs.native.queue_size_sync()) == (0, 1)
