"""A search finds a job by any argument that is not hidden, and says what it could not read."""

import asyncio
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from pydantic import SecretStr

from shim import App
from shim.compat import chord
from shim.contrib.monitor.search import Filter, search
from shim.core.model import outcome
from shim.core.ops import history, queries, transitions
from shim.core.payload import abridged
from tests.contrib import shop
from tests.contrib.test_history import history_of
from tests.support.waiting import wait_until

NEEDLE = "zoë-4711@example.com"
CALLS = {
    "late": (["x" * 300], {"to": NEEDLE}),
    "after a large one": (["x " * 50_000], {"to": NEEDLE}),
    "end of a list": ([[*range(5000), NEEDLE]], {}),
    "after an unbroken text": (["x" * 9000, NEEDLE], {}),
    "end of a text": (["word " * 9000 + NEEDLE], {}),
    "after typed values": (
        [[uuid.uuid4(), datetime(2020, 1, 2, tzinfo=UTC), Decimal("1.5"), b"raw", "x " * 9000, NEEDLE]],
        {},
    ),
    "deep": ([{"a": {"b": {"c": {"d": {"e": [NEEDLE]}}}}}], {}),
    "among fields": ([{"body": "x" * 9000, "to": NEEDLE, "footer": "y" * 9000}], {}),
}


def found(app, text="", **more):
    return {row.id for row in search(app, Filter(text=text, **more)).rows}


def test_a_native_job_is_found_by_any_argument_waiting_and_ended(redis_url):
    app, order = App(redis_url), uuid.uuid4()
    send = app.task(name="shop.send_email")(lambda *args, **kwargs: None)
    ids = {
        send.options(job_id=name).enqueue_sync(*args, **kwargs).id for name, (args, kwargs) in CALLS.items()
    }
    typed = send.enqueue_sync(*range(100), order, -12.5)
    for _ in ("waiting", "ended"):
        assert found(app, NEEDLE) == ids
        assert found(app, str(order)) == found(app, "-12.5") == {typed.id}
        assert found(app, task="send_email") == found(app, "send_email") == {*ids, typed.id}
        assert found(app, task="email") == set()
        asyncio.run(app.run(burst=True))


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
def test_a_celery_job_is_found_by_any_argument_waiting_and_ended(served, shown, word, options):
    receipt, ids = served.app.tasks["email.receipt"], set()
    for name, (args, kwargs) in CALLS.items():
        ids.add(
            receipt.apply_async(args, kwargs, task_id=f"{word} {name} waits", countdown=600, **options).id
        )
        ids.add(ended := receipt.apply_async(args, kwargs, task_id=f"{word} {name}", **options).id)
        shown(served.app, ended, "succeeded", 1)
    assert {each for each in found(served.app.native, NEEDLE, task="receipt") if word in each} == ids


def test_a_waiting_celery_job_is_found_by_a_late_uuid(idle):
    order = uuid.uuid4()
    sent = idle.tasks["email.receipt"].delay("x " * 9000, order)
    assert found(idle.native, str(order)) == {sent.id}


def test_a_hidden_argument_never_matches_however_large_the_call(served, shown, word):
    receipt, filler = served.app.tasks["email.receipt"], "x " * 20_000
    calls = [
        {"args": (filler, word), "argsrepr": "(...)"},
        {"args": (filler,), "kwargs": {"to": word}, "kwargsrepr": "{'to': '***'}"},
        {"args": ("..." + filler, word), "argsrepr": repr(("..." + filler, "***"))},
        {"args": (filler, word), "argsrepr": "('x x x...', ...)"},
        {"args": (filler, word), "argsrepr": f"('{filler[:900]}...', '***')"},
        {"args": (filler, f"postgres://ada:{word}@db/shop")},
    ]
    for call in calls:
        receipt.apply_async(**call, countdown=600)
        shown(served.app, receipt.apply_async(**call).id, "succeeded", 1)
    login = served.native.tasks["stock.login"]
    login.options(delay=600).enqueue_sync(filler, SecretStr(word))
    shown(served.native, login.enqueue_sync(filler, SecretStr(word)).id, "succeeded", 1)
    assert found(served.app.native, word) == found(served.native, word) == set()


def test_a_search_says_what_it_could_not_read(idle_native, redis_url, command):
    idle_native.tasks["stock.total"].enqueue_sync(list(range(100_000, 105_000)))
    ran = command(idle_native, "jobs", "--match", 102_500)
    assert "stock.total" in ran.out and ran.err == ""
    asyncio.run(idle_native.run(burst=True))
    ran = command(idle_native, "jobs", "--match", 102_500)
    assert ran.out == "No job matches.\n" and "arguments of 1 job were not searched in full" in ran.err

    burst = history_of(200, outcome.finished()) * 2 * history.LARGE.batches_kept
    idle_native.store.run(transitions.enqueue(burst))
    assert "history has been trimmed" in command(idle_native, "jobs", "--task", "none").err
    assert command(idle_native, "jobs", "--state", "failed").err == ""

    pickling = shop.compat_app(redis_url, task_serializer="pickle")
    pickling.tasks["email.receipt"].delay("x " * 2000, "late")
    assert "1 job were not searched" in command(pickling, "jobs", "--match", "late").err


@pytest.mark.parametrize("serializer", ["json", "pickle"])
def test_a_running_chord_is_found_by_its_id_and_its_bodys_name(redis_url, command, serializer):
    app = shop.compat_app(redis_url, task_serializer=serializer)
    charge = app.tasks["billing.charge"]
    result = chord([charge.s(1), charge.s(2)], app.tasks["orders.total"].s()).delay()
    for wanted in ({"text": result.id}, {"text": "orders.total"}, {"task": "total", "state": "blocked"}):
        assert found(app.native, **wanted) == {result.id}
    assert found(app.native, result.parent.id) == {member.id for member in result.parent.results}
    job = command(app, "jobs", result.id, "--json").json
    assert (job["name"], job["state"]) == ("orders.total", "blocked")
    assert [step["name"] for step in job["workflow"]].count("billing.charge") == 2


def test_a_later_step_of_a_chain_is_found_and_can_be_aborted(idle, command):
    last = (idle.tasks["billing.charge"].s(1) | idle.tasks["email.receipt"].s()).delay()
    assert found(idle.native, task="email.receipt") == {last.id}
    assert command(idle, "jobs", last.id, "--abort").code == 0
    assert command(idle, "jobs", last.id, "--json").json["state"] == "aborted"
    assert idle.native.store.run(queries.is_revoked(last.id))


def test_progress_meta_does_not_quote_a_hidden_argument(served, shown, gate):
    result = served.app.tasks["reports.quote"].apply_async((gate, "4242-4242"), argsrepr="(hidden)")
    job = wait_until(lambda: (job := shown(served.app, result.id, "running"))["progress"] and job)
    assert job["progress"]["meta"] == "{'card': '********', 'step': 'charging'}"


@pytest.mark.parametrize(
    "value",
    [
        list(range(10**5)),
        dict.fromkeys(range(999), "x" * 500),
        [[["y" * 99] * 99] * 99] * 9,
        b"\xff" * 9999,
        10**9999,
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_abridged_call_is_short_whatever_its_shape(value):
    assert len(abridged.call([value], {"last": 1})) < 1.5 * abridged.ROOM
    assert abridged.call([value], {"last": 1}).endswith("last=1)")
