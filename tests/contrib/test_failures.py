"""Failures by task and exception type, their replay, and pausing."""

import asyncio
import re

import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

import shim
from shim import App, current_task
from shim.compat import chord
from shim.contrib.monitor import letters
from shim.contrib.monitor.filter import Filter
from tests.contrib.web import BEARER, form_of, operator, press, stranger


class ReadTimeoutError(Exception):
    pass


def fail(kind, number=0):
    raise ReadTimeoutError("after a TimeoutError") if kind == "read" else TimeoutError(f"call {number}")


def work(app):
    asyncio.run(app.run(burst=True))


@pytest.fixture(params=["redis"])
def app(request, redis_url):
    """It has 3 and 2 letters of shop.fetch, by type, and 1 of fetch."""
    app = App(redis_url if request.param == "redis" else "memory://")
    fetch, namesake = (app.task(name=name)(fail) for name in ("shop.fetch", "fetch"))
    calls = [fetch.call("plain", n) for n in range(3)] + [fetch.call("read"), fetch.call("read")]
    app.enqueue_many_sync([*calls, namesake.call("plain")])
    work(app)
    return app


def groups(command, app, *flags):
    found = command(app, "dead", "groups", "--json", *flags).json
    return [(each["task"], each["error"], each["dead"], each["failed"]) for each in found]


@pytest.mark.parametrize("app", ["redis", "memory"], indirect=True)
def test_groups_count_letters_and_failures(app, command):
    assert groups(command, app) == [
        ("shop.fetch", "TimeoutError", 3, 3),
        ("shop.fetch", "ReadTimeoutError", 2, 2),
        ("fetch", "TimeoutError", 1, 1),
    ]
    died = [each["at"] for each in command(app, "dead", "--json", "--error", "ReadTimeoutError").json]
    [group] = command(app, "dead", "groups", "--json", "--error", "ReadTimeoutError").json
    assert group["first_seen"] <= min(died) <= max(died) <= group["last_seen"] < max(died) + 60
    assert groups(command, app, "--match", "call 2") == [("shop.fetch", "TimeoutError", 1, 1)]
    assert groups(command, app, "--since", "0") == groups(command, app, "--queue", "other") == []

    assert command(app, "dead", "discard", "--task", "fetch").out == "Discarded 1 dead letter.\n"
    assert groups(command, app)[2] == ("fetch", "TimeoutError", 0, 1)
    assert "after a TimeoutError" in command(app, "dead", "groups").out


@pytest.mark.parametrize("flag", ["--match", "--error"])
def test_a_type_does_not_take_one_whose_name_ends_in_it(app, command, flag):
    assert len(command(app, "dead", "--json", "--match", "Timeout").json) == 6
    assert command(app, "dead", "replay", flag, "TimeoutError").out == "Replayed 4 jobs.\n"
    assert command(app, "dead", "replay", flag, "TimeoutError").out == "Replayed 0 jobs.\n"
    assert [letter.reason for letter in app.dead_letters_sync()] == [
        "ReadTimeoutError: after a TimeoutError"
    ] * 2


def test_letters_that_died_together_are_counted_once_over_pages(app, redis_url):
    prefix = app.store.prefix
    with redis.Redis.from_url(redis_url) as client:
        entry = client.hget(f"{prefix}letters", app.dead_letters_sync(name="fetch")[0].key)
        copies = {f"copy{n}\t{n}": entry for n in range(4500)}
        client.hset(f"{prefix}letters", mapping=copies)
        client.zadd(f"{prefix}dead", dict.fromkeys(copies, 1000))
    assert letters.count(app, Filter("dead")) == 4506
    assert letters.count(app, Filter("dead", until=2)) == 4500
    assert letters.count(app, Filter("dead", since=2)) == 6
    assert letters.tallies(app, Filter("dead"), most=10)[1] is False


def test_the_page_acts_on_a_group_as_it_was_shown(app):
    client = operator(app)
    page = client.get("/failures")
    assert "Replay 3 dead letters of shop.fetch with TimeoutError?" in page.text
    url, fields = form_of(page, "Replay")
    late = app.send_sync("shop.fetch", "plain")
    work(app)
    assert "Replayed 3 jobs." in client.post(url, data=fields).text
    assert len(app.dead_letters_sync()) == 4 and late.status_sync() == "failed"
    assert (
        "Discarded 1 dead letter." in press(client, "/failures?task=fetch&error=TimeoutError", "Discard").text
    )


def test_the_page_acts_on_ticked_letters(app):
    client = operator(app)
    page = client.get("/failures?task=shop.fetch&error=TimeoutError")
    url, fields = form_of(page, "Replay ticked")
    boxes = re.findall('type="checkbox" name="(.*?)"', page.text)
    assert len(boxes) == 3
    assert "Tick the dead letters" in client.post(url, data={**fields, "action": "discard"}).text
    ticked = dict.fromkeys(boxes[:2], "on")
    assert "Replayed 2 jobs." in client.post(url, data={**fields, **ticked, "action": "replay"}).text
    assert [app.job(box.partition(":")[2]).status_sync() for box in boxes] == ["queued", "queued", "failed"]
    assert "<button" not in stranger(app, read_only=True).get(page.url, headers=BEARER).text


def test_a_native_replay_has_fresh_retries_and_goes_on_counting(redis_url, command):
    app, seen = App(redis_url), []

    @app.task(name="flaky", retries=1, backoff=0.001)
    def flaky():
        seen.append(current_task().attempt)
        raise ValueError

    job = flaky.enqueue_sync()
    for _ in range(2):
        work(app)
        assert app.replay_sync(*app.dead_letters_sync()) == 1
    work(app)
    assert seen == [1, 2, 3, 4, 5, 6]
    attempts = command(app, "jobs", job.id, "--json").json["attempts"]
    assert [(each["attempt"], each["state"]) for each in attempts] == [
        *zip(seen, ["retrying", "failed"] * 3, strict=True)
    ]
    with redis.Redis.from_url(redis_url) as client:
        assert client.keys("*replayed:*") == []


def test_a_replay_says_when_its_workflow_will_not_resume(idle_native, served, command, shown, word):
    reserve, total = idle_native.tasks["stock.reserve"], idle_native.tasks["stock.total"]
    shim.gather([reserve.call(1, "missing"), reserve.call(2)]).then(total).enqueue_sync()
    work(idle_native)
    assert "will not resume" in command(idle_native, "dead", "replay", "--all").out

    charge, receipt = served.app.tasks["billing.charge"], served.app.tasks["email.receipt"]
    alone, member, step = (charge.s(1, f"declined {word}").set(task_id=f"{word}{n}") for n in range(3))
    (alone | receipt.s()).delay()
    chord([member, step | receipt.s()], served.app.tasks["orders.total"].s()).delay()
    notes = [shown(served.app, f"{word}{n}", "dead")["replay_note"] for n in range(3)]
    assert ["will not resume" in note for note in notes] == [False, True, True]
    replayed = command(served.app, "dead", "replay", "--match", word, "--json").json
    assert sorted(replayed["workflow_will_not_resume"]) == [f"{word}1", f"{word}2"]


def test_pause_and_resume(idle_native, command):
    job = idle_native.send_sync("stock.reserve", 1)
    assert command(idle_native, "pause", "default")[::2] == (0, "")
    work(idle_native)
    assert job.status_sync() == "queued"
    assert "Check its name" in command(idle_native, "pause", "defualt").err
    assert command(idle_native, "pause").code == command(idle_native, "resume", " ").code == 2
    assert command(idle_native, "resume", "--all", "--json").json == {"resumed": ["default", "defualt"]}
    assert command(idle_native, "resume", "default").out == "default was not paused.\n"
    work(idle_native)
    assert job.status_sync() == "succeeded"


def test_percentiles_and_histograms_show_the_tail(redis_url, command):
    app = App(redis_url)

    @app.task(name="nap")
    async def nap(seconds):
        await asyncio.sleep(seconds)

    app.enqueue_many_sync(nap.call(seconds) for seconds in [0] * 18 + [0.3] * 2)
    nap.enqueue_sync(0).abort_sync()
    work(app)
    [task] = command(app, "status", "--json").json["tasks"]
    assert task["run"]["p99"] >= 0.25 and task["run"]["p50"] < task["run"]["p99"]
    assert "RUN P50/95/99" in command(app, "status").out
    assert re.search(r"s / [\d.]+ m?s / ", stranger(app).get("/tasks", headers=BEARER).text)

    families = text_string_to_metric_families(stranger(app).get("/metrics", headers=BEARER).text)
    [runs] = [family for family in families if family.name == "shim_run_seconds"]
    values = {sample.labels.get("le") or sample.name: sample.value for sample in runs.samples}
    assert runs.type == "histogram" and len(values) == 12
    assert (
        values["0.25"] <= 19 and values["2500.0"] == values["+Inf"] == values["shim_run_seconds_count"] == 21
    )
    assert values["shim_run_seconds_sum"] >= 0.6
