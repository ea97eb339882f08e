"""What an earlier release stored must still open and run."""

import json
import re
from decimal import Decimal

import pytest
import redis

from shim import JobFailed
from shim.bridge import routes
from shim.compat.beat import ScheduleEntry
from shim.compat.translate.ledger import Ledger
from shim.contrib.monitor.detail import detail
from shim.contrib.monitor.schedules import schedules
from shim.contrib.monitor.subject import Subject
from shim.core import queries, transitions
from shim.core.store import FORMAT
from tests.stored import copies
from tests.stored.app import build
from tests.stored.write import HELD, TYPED
from tests.support.processes import ROOT

FIXTURES = sorted(copies.FOLDER.glob("format-*.json"))
STATES = {
    "succeeded": "n-succeeded n-arrived n-booked c-succeeded c-arrived",
    "queued": "n-queued n-expired n-awaited n-doomed n-throttled c-queued c-chain c-awaited",
    "scheduled": "n-scheduled n-retrying c-scheduled c-retrying",
    "blocked": "n-blocked",
    "running": "n-running c-running-early c-running-late",
    "aborted": "n-aborted c-aborted",
    "dead": "n-dead c-dead",
}


@pytest.fixture(params=FIXTURES, ids=lambda path: path.stem)
def app(request, redis_url):
    with redis.Redis.from_url(redis_url) as client:
        copies.load(client, request.param)
        # The writer's lease is over, whatever this machine's clock says.
        workers = "shim:{default}:workers"
        client.zadd(workers, dict.fromkeys(client.zrange(workers, 0, -1), 0))
    return build(redis_url)


def test_this_format_has_a_fixture():
    assert copies.FOLDER / f"format-{FORMAT}.json" in FIXTURES


def test_jobs_and_results_can_be_read(app):
    found = {job_id: detail(Subject(app), job_id) for ids in STATES.values() for job_id in ids.split()}
    wanted = {job_id: state for state, ids in STATES.items() for job_id in ids.split()}
    # A retry's time has come by now, unless the fixture is new.
    states = {job_id: each.job.state for job_id, each in found.items()}
    assert {states.pop("n-retrying"), states.pop("c-retrying")} <= {"scheduled", "queued"}
    assert states == {job_id: wanted[job_id] for job_id in states}
    assert found["n-running"].progress == {"percent": 50, "message": "half"}
    assert found["c-succeeded"].attempts[0].arguments == "(1, 2)"
    assert all(
        "ValueError: not yet" in found[job_id].attempts[0].traceback for job_id in ("n-dead", "c-dead")
    )

    assert app.native.job("n-succeeded").result_sync(0) == TYPED
    assert [app.AsyncResult(f"c-{name}").state for name in ("succeeded", "dead", "aborted", "retrying")] == [
        "SUCCESS",
        "FAILURE",
        "REVOKED",
        "RETRY",
    ]
    sizes = app.native.queue_sizes_sync()
    assert (sizes[HELD].paused, sizes["celery"].throttled, sizes["celery"].blocked) == (True, 1, 2)
    assert app.native.metrics_sync()["n.echo"].succeeded == 2


def test_schedules_and_routes_can_be_read_and_advanced(app):
    recurring = {each.name: each for each in schedules(Subject(app))}
    assert recurring["often"].next_run == pytest.approx(recurring["often"].last_run + 3600, abs=60)
    assert 0 < recurring["n.hourly"].next_run - recurring["n.hourly"].last_run <= 3600
    ledger, entry = Ledger(app), ScheduleEntry("often", app=app, **app.conf.beat_schedule["often"])
    assert ledger.send(entry, ledger.latest(entry), []).count == 2

    table = app.native.store.run(routes.read())
    assert [table.share(name).percent for name in ("c.add", "c.total", "n.echo", "other")] == [
        100,
        10,
        100,
        0,
    ]


def test_every_job_runs_to_its_end(app, redis_url, spawn):
    native = app.native
    assert native.replay_sync(*native.dead_letters_sync()) == 2
    app.AsyncResult("c-dead").forget()
    native.store.run(transitions.hasten([job.key for job in native.store.run(queries.scheduled())]))
    native.pause_sync(HELD, False)
    argv = ("-m", "shim", "-A", "tests.stored.app", "worker", "-c", 2, "-Q", f"celery,{HELD}")
    spawn(*argv, env={"STORED_URL": redis_url, "SHIM_LEASE": "2"})

    values = {"queued": TYPED, "scheduled": 2, "retrying": 2, "dead": 1, "blocked": 11}
    values |= {"running": "alone", "throttled": "alone"}
    assert {name: native.job(f"n-{name}").result_sync(60) for name in values} == values
    for name, error in (("expired", "Expired"), ("aborted", "JobAborted"), ("doomed", "ValueError")):
        with pytest.raises(JobFailed, match=error):
            native.job(f"n-{name}").result_sync(60)
    assert native.job("unbooked").result_sync(60) == 7

    values = {"queued": Decimal("1.5"), "scheduled": 4, "retrying": 1, "dead": 0, "chained": 12, "body": 11}
    values["running-late"] = "again"
    assert {name: app.AsyncResult(f"c-{name}").get(60) for name in values} == values
    assert type(app.AsyncResult("c-running-early").get(60, propagate=False)).__name__ == "WorkerLostError"


def test_every_key_and_table_is_documented():
    page, source = (ROOT / "docs" / "storage.md").read_text(), ROOT / "shim"
    code = "".join(path.read_text() for pattern in ("*.py", "*.lua") for path in source.rglob(pattern))
    names = set(re.findall(r"""(?:prefix \.\. '|channels \.\. '|\b(?:Key|Channel)\(f?")([a-z:]+)""", code))
    names |= {
        f"table:{name}" for name in re.findall(r'^_?(?:\w+_)?(?:TABLE|TOTALS)\b.* = "([a-z-]+)"', code, re.M)
    }
    stored = json.loads(FIXTURES[-1].read_text())
    names |= {key.rstrip("0123456789") for key in re.findall(r"\}:((?:table|feed):\S+)", " ".join(stored))}
    assert len(names) > 40
    assert {name for name in names if f"`{name}" not in page} == set()
