import html
import json
import os
import pickle
import re

import pytest
import redis
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families

from shim import App
from shim.contrib.prometheus import QueueCollector
from shim.core.model.effects import Envelope, Put
from shim.core.ops import transitions
from tests.contrib import shop
from tests.contrib.test_jobs import Trap
from tests.contrib.web import BEARER, PAGES, form_of, operator, press, stranger
from tests.support.servers import free_port
from tests.support.waiting import wait_until

MARKUP = "<script>alert('\"x')</script>"


@pytest.mark.parametrize("kind", ["idle", "idle_native"])
def test_every_page_opens_on_an_empty_queue(request, kind):
    client = operator(request.getfixturevalue(kind))
    assert {client.get(f"/{path}").status_code for path in (*PAGES, "?range=24h", "?range=x")} == {200}
    assert [client.get(path).status_code for path in ("/job?id=x", "/job", "/jobs?state=x")] == [
        404,
        404,
        400,
    ]
    assert client.get("/migration").status_code == 404
    assert client.post("/route", data={"pattern": "*", "target": "celery"}, headers=BEARER).status_code == 400


def test_a_new_dashboard_charts_what_ran_before_it_started(served, shown):
    shown(served.native, served.native.send_sync("stock.reserve", 1, "missing").id, "dead", 2)
    client = operator(served.native)

    def series():
        found = json.loads(html.unescape(re.search('data-series="(.*?)"', client.get("/").text)[1]))
        return any(found["failed"]) and found

    charted = wait_until(series)
    assert {len(points) for points in charted.values()} <= {90, 91} and any(charted["retrying"])
    assert "stock.reserve" in client.get("/tasks").text and "0 3 * * *" in client.get("/schedules").text


def test_names_arguments_and_tracebacks_stay_text(served, shown):
    app, odd_id = served.app, f"a/b?&#{MARKUP}"
    app.tasks["billing.charge"].apply_async((1, f"declined {MARKUP}"), task_id=odd_id)
    app.send_task(MARKUP, (MARKUP,), queue=MARKUP, argsrepr=f"{MARKUP}\ud800")
    shown(app, odd_id, "dead", 1)
    client = operator(app)
    pages = [
        client.get("/"),
        client.get("/jobs", params={"all": 1}),
        client.get("/jobs", params={"q": MARKUP, "task": MARKUP, "queue": MARKUP}),
        client.get("/jobs", params={"state": MARKUP}),
        client.get("/job", params={"id": odd_id}),
        press(client, "/", "Pause"),
    ]
    for page in pages:
        assert "&lt;script&gt;alert" in page.text and "<script>" not in page.text
    assert "raise CardDeclined" in pages[4].text


def test_it_honours_argsrepr_and_never_unpickles(redis_url, tmp_path):
    app = shop.compat_app(
        redis_url, task_serializer="pickle", result_serializer="pickle", accept_content=["pickle"]
    )
    trap = Trap(str(tmp_path / "sprung"))
    job_id = app.tasks["email.receipt"].apply_async((trap, "4242-4242"), argsrepr="(a card)").id
    app.backend.set(app.backend.get_key_for_task(job_id), pickle.dumps({"status": "SUCCESS", "result": trap}))
    client = operator(app)
    for page in (client.get("/jobs"), client.get(f"/jobs?q={job_id}")):
        assert "(a card)" in page.text and "4242-4242" not in page.text
    assert page.url.path == "/job"
    press(client, page.url, "Abort")
    assert not os.path.exists(trap.folder)


def test_pause_resume_and_abort(served, shown):
    client, receipt = operator(served.app), served.app.tasks["email.receipt"]
    client.post("/pause", data={"queue": "email", "action": "pause"}, headers=BEARER)
    unwanted, wanted = receipt.delay(1), receipt.delay(2)
    page = press(client, f"/job?id={unwanted.id}", "Abort")
    assert "Aborted the job." in page.text and ">Abort<" not in page.text and unwanted.state == "REVOKED"
    assert "Aborted the job." not in client.get(page.url).text
    assert wanted.state == "PENDING"
    client.post("/pause", data={"queue": "email", "action": "resume"}, headers=BEARER)
    assert wanted.get(60) == 2


def test_replay_and_discard_spare_letters_that_came_after_the_page(served, shown, word):
    app, client = served.native, operator(served.native)
    seen = app.send_sync("stock.reserve", 1, f"missing {word}")
    shown(app, seen.id, "dead", 2)
    assert "Replayed 1 job." in press(client, f"/job?id={seen.id}", "Replay").text
    shown(app, seen.id, "dead", 4)

    url, fields = form_of(client.get(f"/confirm?action=discard&q={word}"), "Discard 1 dead letter")
    unseen = app.send_sync("stock.reserve", 2, f"missing {word}")
    shown(app, unseen.id, "dead", 2)
    assert "Nothing was changed: 2 match" in client.post(url, data={**fields, "until": "inf"}).text
    assert "No dead letter matches" in client.get(f"/confirm?action=replay&q={word}&queue=other").text
    assert client.get("/confirm?action=burn").status_code == 400
    assert "Discarded 1 dead letter." in client.post(url, data=fields).text
    assert [letter.id for letter in app.dead_letters_sync() if word in letter.reason] == [unseen.id]


def test_the_workers_page_shows_what_runs(served, shown, gate):
    job = served.native.send_sync("stock.count", gate)
    wait_until(lambda: shown(served.native, job.id, "running")["progress"])
    client = operator(served.native)
    assert job.id in client.get("/workers").text and "aisle 2" in client.get(f"/job?id={job.id}").text


def test_metrics(served, shown):
    app, odd = served.native, 'odd "queue\\'
    shown(app, app.send_sync("stock.total", [1]).id, "succeeded", 1)
    app.ref("stock.total", queue=odd).enqueue_sync([2])
    text = stranger(app).get("/metrics", headers=BEARER).text
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["shim_up",] == samples["shim_workers",] == samples["shim_queue_jobs", odd, "ready"] == 1
    assert samples["shim_attempts_total", "stock.total", "succeeded"] == 1
    assert samples["shim_run_seconds_count", "stock.total"] == 1
    assert samples["shim_queue_workers", odd] == 0


def test_banners_say_what_the_numbers_hide(idle):
    def banners():
        page = stranger(idle).get("/", headers=BEARER).text
        return re.findall(r'<p class="notice( bad)?">(.*?)</p>', page)

    start = "Start one with <code>shim -A APP worker</code>."
    assert banners() == [("", f"No worker is running. {start}")]
    idle.tasks["email.receipt"].delay(1)
    for queue in ("email", "empty"):
        idle.native.pause_sync(queue, True)
    assert banners() == [
        (" bad", f"No worker is running, with 1 job waiting. {start}"),
        (" bad", "The queue email is paused, with 1 job waiting."),
    ]


@pytest.mark.parametrize("later", [2, 600])
def test_the_overview_says_when_it_has_not_read_every_overdue_job(idle_native, monkeypatch, later):
    for module in ("pages", "banners"):
        monkeypatch.setattr(f"shim.contrib.dashboard.{module}.MOST_OVERDUE", 500)
    delays = [0.001] * 1200 + [3600] * later
    puts = (Put(Envelope(str(n), "sync", "ab"[n % 2], b"", delay=delay)) for n, delay in enumerate(delays))
    idle_native.store.run(transitions.enqueue_each(put.encode() for put in puts))
    wait_until(lambda: [size.ready for size in idle_native.queue_sizes_sync().values()] == [600, 600])
    page = stranger(idle_native).get("/", headers=BEARER).text
    assert ("1,200 delayed jobs are overdue, and 700 of them" in page) == (later > 500)
    assert ("<strong>1,200</strong>" in page) == (later < 500)


@pytest.mark.parametrize("per_millisecond", [1, 50_000])
def test_a_dead_letter_is_found_among_many(idle_native, redis_url, per_millisecond):
    record = "Lost\n0\t1\t0\t\t\t\tmine\tstock.total\tdefault\t300\tnative\t\t\t\n"
    others = {f"other-{n}-mine\t1": 5000 + n // per_millisecond for n in range(21_000)}
    with redis.Redis.from_url(redis_url) as client:
        client.zadd("shim:{stock}:dead", {"mine\t1": 5000, **others})
        client.hset("shim:{stock}:letters", "mine\t1", record)
    client = operator(idle_native)
    assert ">Discard<" in client.get("/job?id=mine").text
    assert client.get("/job?id=min").status_code == 404


def test_an_error_shows_code_as_code_and_markup_as_text(idle):
    page = operator(idle).get("/jobs", params={"state": "`<b>`"})
    assert "<code>&lt;b&gt;</code>" in page.text and "`" not in page.text


def test_an_outage_is_explained_without_the_password():
    app, registry = App(f"redis://:hunter2@127.0.0.1:{free_port()}/0"), CollectorRegistry()
    page = stranger(app).get("/", headers=BEARER)
    assert page.status_code == 503 and "is unavailable" in page.text and "hunter2" not in page.text
    registry.register(QueueCollector(app))
    assert registry.get_sample_value("shim_up") == 0
