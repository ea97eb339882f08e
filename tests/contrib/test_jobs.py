import os
import pickle

import pytest
import redis
from pydantic import SecretStr

import shim
from shim.compat import Celery, chord
from shim.contrib.monitor.search import Filter, search
from shim.core.ops import search as finding
from tests.contrib import shop
from tests.support.waiting import wait_until


def ids(ran):
    return [job["id"] for job in ran.json]


def test_filters_find_waiting_jobs(idle, command):
    charges = [idle.tasks["billing.charge"].delay(order).id for order in (4711, 815)]
    receipt = idle.tasks["email.receipt"].delay(1, to="billing.charge@example.com").id
    later = idle.tasks["email.receipt"].apply_async((2,), countdown=600).id

    def found(*flags):
        return ids(command(idle, "jobs", "--json", *flags))

    assert found() == [*charges, receipt, later]
    assert found("--task", "billing.*") == found("--task", " billing.charge ") == charges
    assert found("--task", "*.[r]eceipt", "--state", "Scheduled") == [later]
    assert found("--queue", "email") == [receipt, later]
    assert found("--match", "4711,") == found("--match", charges[0][:13]) == charges[:1]
    assert found("--task", "billing") == found("--state", "running") == []
    limited = command(idle, "jobs", "--limit", 1)
    assert len(limited.out.splitlines()) == 2 and "--limit 0" in limited.err


def test_a_search_reads_every_page_and_can_stop_early(idle_native, command):
    reserve = idle_native.tasks["stock.reserve"]
    # Named, since a random id could hold the number that is looked for.
    jobs = idle_native.enqueue_many_sync(
        reserve.options(job_id=f"a{n}").call(100_000 + n) for n in range(1300)
    )
    idle_native.enqueue_many_sync(reserve.options(job_id=f"b{n}", delay=600).call(n) for n in range(700))

    assert ids(command(idle_native, "jobs", "--json", "--match", 101_299)) == [jobs[-1].id]
    assert len(set(ids(command(idle_native, "jobs", "--json", "--limit", 0)))) == 2000
    is_leaving = search(idle_native, Filter("queued", text="101299"), seconds=0)
    assert (is_leaving.rows, is_leaving.out_of_time, is_leaving.looked_at) == ([], True, 500)


def test_a_search_misses_nothing_while_the_front_of_the_queue_goes(idle_native, redis_url):
    jobs = idle_native.enqueue_many_sync(idle_native.tasks["stock.reserve"].call(item) for item in range(600))
    pages = finding.find_jobs(idle_native.store, "ready", "default", finding.TextFilter())
    assert len(next(pages).found) == 500
    with redis.Redis.from_url(redis_url) as client:
        client.zpopmin(f"{idle_native.store.prefix}ready:default", 510)
    assert [each.delivery.id for page in pages for each in page.found] == [job.id for job in jobs[510:]]


def test_a_celery_job_shows_its_attempts_and_result(served, shown):
    result = served.app.tasks["billing.charge"].delay(7, card="busy")
    job = shown(served.app, result.id, "succeeded", 2)
    first, second = job["attempts"]
    assert (job["arguments"], job["result"], job["traceback"]) == ("(7,) {'card': 'busy'}", "7", "")
    assert [(each["attempt"], each["state"]) for each in (first, second)] == [
        (1, "retrying"),
        (2, "succeeded"),
    ]
    assert job["parent"] == second["parent"] == ""
    assert "The bank did not answer" in first["reason"] and second["worker"] == "celery@one"


def test_a_native_job_shows_the_traceback_of_each_attempt(served, shown, command, word):
    sent = served.native.send_sync("stock.reserve", 3, note=f"missing {word}")
    job = shown(served.native, sent.id, "dead", 2)
    assert job["arguments"] == f"(3, note='missing {word}')"
    assert [each["state"] for each in job["attempts"]] == ["retrying", "failed"]
    assert all("raise LookupError" in each["traceback"] for each in job["attempts"])
    assert f"LookupError: Item 3 is missing {word}" in command(served.native, "jobs", sent.id).out
    assert ids(command(served.native, "jobs", "--json", "--match", word)) == [sent.id]


def test_a_traceback_needs_no_stored_result(served, shown):
    result = served.app.tasks["billing.charge"].apply_async((1, "declined"), ignore_result=True)
    assert "raise CardDeclined" in shown(served.app, result.id, "dead", 1)["traceback"]
    assert result.state == "PENDING"


def test_running_jobs_show_progress_and_can_be_aborted(served, shown, command, gate):
    native, result = (
        served.native.send_sync("stock.count", gate),
        served.app.tasks["reports.build"].delay(gate),
    )
    for app, job_id, message in ((served.native, native.id, "aisle 2"), (served.app, result.id, "RENDERING")):
        progress = wait_until(lambda app=app, job_id=job_id: shown(app, job_id, "running")["progress"])
        meta = {"meta": "{'current': 2, 'total': 5}"} if app is served.app else {}
        assert progress == {"percent": 40, "message": message, **meta}
    assert command(served.app, "jobs", result.id, "--abort")[:2] == (0, "Aborted.\n")
    shown(served.app, result.id, "aborted", 1)
    assert result.state == "REVOKED"
    assert command(served.app, "jobs", result.id, "--abort").code == 1
    assert command(served.native, "jobs", native.id, "--abort").code == 0


def test_a_chord_shows_its_whole_workflow_from_any_step(served, shown):
    charge, total = served.app.tasks["billing.charge"], served.app.tasks["orders.total"]
    result = chord([charge.s(1), charge.s(2)], total.s() | served.app.tasks["email.receipt"].s()).delay()
    assert result.get(60) == 3

    def steps(job_id):
        found = shown(served.app, job_id, "succeeded", 1)["workflow"]
        return len(found) == 5 and found

    from_the_end = wait_until(lambda: steps(result.id))
    names = ["billing.charge", "billing.charge", "celery.chord_unlock", "orders.total", "email.receipt"]
    assert [step["name"] for step in from_the_end] == names
    from_the_start = wait_until(lambda: steps(from_the_end[0]["id"]))
    assert [step["id"] for step in from_the_start] == [step["id"] for step in from_the_end]


def test_waiting_workflows_show_the_steps_to_come(idle, idle_native, shown, command):
    last = (idle.tasks["billing.charge"].s(1) | idle.tasks["email.receipt"].s()).delay()
    steps = shown(idle, last.parent.id, "queued")["workflow"]
    assert [(step["id"], step["state"]) for step in steps] == [
        (last.parent.id, "queued"),
        (last.id, "blocked"),
    ]

    reserve, total = idle_native.tasks["stock.reserve"], idle_native.tasks["stock.total"]
    job = shim.gather([reserve.call(1), reserve.call(2)]).then(total).then(reserve, "note").enqueue_sync()
    steps = shown(idle_native, job.id, "blocked")["workflow"]
    assert [step["arguments"] for step in steps[2:]] == ["()", "('note')"]
    assert [step["state"] for step in steps] == ["queued", "queued", "blocked", "blocked"]
    assert "2 more of the steps before it" in command(idle_native, "jobs", steps[2]["id"]).out


def test_argsrepr_hides_arguments_while_waiting_and_afterwards(served, shown, command, word):
    secret, hidden = f"4242-{word}", {"argsrepr": "(***)", "kwargsrepr": "{'to': '***'}"}
    receipt = served.app.tasks["email.receipt"]
    waiting = receipt.apply_async((1,), {"to": secret}, countdown=600, **hidden)
    ended = receipt.apply_async((1,), {"to": secret}, **hidden)
    for job in (shown(served.app, waiting.id, "scheduled"), shown(served.app, ended.id, "succeeded", 1)):
        assert job["arguments"] == "(***) {'to': '***'}" and secret not in str(job)
    assert command(served.app, "jobs", "--json", "--match", secret).json == []


def test_a_native_secret_stays_hidden(served, shown, command, word):
    sent = served.native.tasks["stock.login"].enqueue_sync("ada", SecretStr(word))
    job = shown(served.native, sent.id, "succeeded", 1)
    assert job["arguments"] == "('ada', SecretStr('**********'))" and word not in str(job)
    assert command(served.native, "jobs", "--json", "--match", word).json == []


class Trap:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def test_nothing_is_unpickled_even_where_the_app_accepts_pickle(redis_url, tmp_path, command):
    app = shop.compat_app(
        redis_url, task_serializer="pickle", result_serializer="pickle", accept_content=["pickle"]
    )
    trap = Trap(str(tmp_path / "sprung"))
    result = app.tasks["email.receipt"].delay(trap)
    app.backend.set(
        app.backend.get_key_for_task(result.id), pickle.dumps({"status": "SUCCESS", "result": trap})
    )
    assert "Trap" in command(app, "jobs").out
    assert "not plain JSON" in command(app, "jobs", result.id).out
    assert not os.path.exists(trap.folder)
    app.backend.get_task_meta(result.id)
    assert os.path.exists(trap.folder)


def test_a_jobs_text_cannot_steer_the_terminal(idle, command):
    result = idle.tasks["email.receipt"].apply_async((1,), argsrepr="\x1b[2J\nfake\ud800{0}\x9b")
    for ran in (command(idle, "jobs"), command(idle, "jobs", result.id)):
        assert r"\x1b[2J\nfake\ud800{0}\x9b" in ran.out


def test_a_large_call_is_listed_without_its_payload(idle_native, command, shown):
    job = idle_native.send_sync("stock.reserve", 1, "x" * 100_000)
    assert command(idle_native, "jobs", "--json").json[0]["arguments"] == "(...)"
    assert 100 < len(shown(idle_native, job.id, "queued")["arguments"]) < 1000


@pytest.mark.parametrize(
    ("argv", "code", "said"),
    [
        (["nobody"], 1, "No job has the id 'nobody'"),
        (["--state", "pending"], 2, "invalid choice"),
        (["some-id", "--task", "a"], 2, "an id or filters"),
        (["--abort"], 2, "the id of one job"),
        (["--limit", "-1"], 2, "not a whole number"),
    ],
)
def test_bad_input_is_explained(idle, command, argv, code, said):
    ran = command(idle, "jobs", *argv)
    assert ran.code == code and said in ran.err


def test_an_aborted_job_is_shown_before_any_worker_or_backend_knows(redis_url, command):
    app = Celery(broker=redis_url, set_as_current=False)
    job_id = app.send_task("billing.charge", countdown=600).id
    assert command(app, "jobs", job_id, "--abort").code == 0
    assert command(app, "jobs", job_id, "--json").json["state"] == "aborted"
