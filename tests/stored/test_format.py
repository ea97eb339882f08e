"""What an earlier release stored must still open and run."""

import json
import re
from decimal import Decimal

import pytest
import redis

from shim import JobFailed
from shim.bridge.ops import presence, rollback, routes
from shim.bridge.ops.overview import overview
from shim.compat import Celery
from shim.compat.beat import ScheduleEntry
from shim.contrib.monitor.detail import detail
from shim.contrib.monitor.schedules import schedules
from shim.contrib.monitor.subject import Subject
from shim.core.ops import transitions
from shim.core.redis.requests import Key, command
from shim.core.redis.store import FORMAT
from shim.interop.backlog.mover import from_redis
from shim.interop.backlog.redis_lists import CeleryLists
from shim.interop.beat_runs import BeatRuns
from tests.stored import copies
from tests.stored.app import build
from tests.stored.write import FAR_OFF, HELD, TYPED, in_django, write
from tests.support.processes import ROOT
from tests.support.waiting import wait_until

FIXTURES = sorted(copies.FOLDER.glob("format-*.json"))
STATES = {
    "succeeded": "n-succeeded n-arrived n-booked c-succeeded c-arrived",
    "queued": "n-queued n-expired n-awaited n-doomed c-queued c-chain c-awaited",
    "scheduled": "n-scheduled n-retrying c-scheduled c-retrying",
    "throttled": "n-throttled",
    "blocked": "n-blocked",
    "lost": "n-running c-running-early c-running-late",
    "aborted": "n-aborted c-aborted",
    "dead": "n-dead c-dead",
}


@pytest.fixture(params=FIXTURES, ids=lambda path: path.stem)
def app(request, redis_url):
    with redis.Redis.from_url(redis_url) as client:
        copies.load(client, request.param)
        # Whatever this machine's clock says, the writer's lease is over and its revokes by id have lapsed.
        for key in ("shim:{default}:workers", "shim:{default}:revoked"):
            client.zadd(key, dict.fromkeys(client.zrange(key, 0, -1), 0))
        stamps = "shim:{default}:table:revoked-stamps"  # These still hold.
        client.hset(stamps, mapping=dict.fromkeys(client.hkeys(stamps), FAR_OFF.timestamp()))
    return build(redis_url)


def test_this_format_has_a_fixture():
    assert copies.FOLDER / f"format-{FORMAT}.json" in FIXTURES


def test_jobs_and_results_can_be_read(app, redis_url):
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
    assert app.GroupResult.restore("c-saved").get(0.1) == [3]
    assert Celery(broker=redis_url, backend="rpc://", set_as_current=False).AsyncResult("c-rpc").result == 5
    sizes = app.native.queue_sizes_sync()
    assert (sizes[HELD].paused, sizes["celery"].throttled, sizes["celery"].blocked) == (True, 1, 5)
    assert app.native.metrics_sync()["n.echo"].succeeded == 2


def test_schedules_and_routes_can_be_read_and_advanced(app):
    recurring = {each.name: each for each in schedules(Subject(app))}
    assert recurring["often"].next_run == pytest.approx(recurring["often"].last_run + 3600, abs=60)
    assert 0 < recurring["n.hourly"].next_run - recurring["n.hourly"].last_run <= 3600
    runs, entry = BeatRuns(app), ScheduleEntry("often", app=app, **app.conf.beat_schedule["often"])
    assert runs.send(entry, runs.latest(entry), []).count == 2

    table = app.native.store.run(routes.read())
    assert [table.share(name).percent for name in ("c.add", "c.total", "n.echo", "other")] == [
        100,
        10,
        100,
        0,
    ]


def test_an_interrupted_migration_goes_on(app):
    assert CeleryLists(app).take("celery") == {"repeated": 1}
    assert rollback.finish_interrupted(app) == 1
    [returned] = map(from_redis, CeleryLists(app).peek("celery", 9))
    assert (returned.message.headers["id"], json.loads(returned.message.body)[0]) == ("c-leaving", [10, 1])

    assert app.native.store.run(presence.celery_workers(dead_too=True))[0].tasks == ["c.total"]
    assert next(row for row in overview(app).tasks if row.name == "c.total").celery.succeeded == 9


def test_django_tasks_can_be_read_and_run(app, redis_url):
    lines = in_django(redis_url, "show", "work", "show").splitlines()
    before, after = (json.loads(line) for line in lines if line.startswith("{"))
    succeeded = {"status": "SUCCESSFUL", "errors": [], "ran": True}
    waiting = {"call": [[3], {"by": 4}, 7, "2020-01-01 00:00:00+00:00"], "errors": []}
    assert before == {
        "succeeded": {**succeeded, "call": [[1], {"by": 2}, 0, None], "value": 0.5},
        "failed": {
            "status": "FAILED",
            "call": [[1], {"by": 0}, 0, None],
            "value": None,
            "errors": ["builtins.ZeroDivisionError"],
            "ran": True,
        },
        "waiting": {**waiting, "status": "READY", "value": None, "ran": False},
    }
    assert after == {**before, "waiting": {**waiting, **succeeded, "value": 0.75}}


def test_every_job_runs_to_its_end(app, redis_url, spawn):
    native = app.native
    letters = [letter for letter in native.dead_letters_sync() if letter.id in ("n-dead", "c-dead")]
    assert native.replay_sync(*letters) == 2
    app.AsyncResult("c-dead").forget()
    jobs_and_timers = native.store.run(command("ZRANGE", Key("scheduled"), 0, -1))
    native.store.run(transitions.make_due(jobs_and_timers))
    native.pause_sync(HELD, False)
    argv = ("-m", "shim", "-A", "tests.stored.app", "worker", "-c", 2, "-Q", f"celery,{HELD}")
    spawn(*argv, env={"STORED_URL": redis_url, "SHIM_LEASE": "2"})

    values = {"queued": TYPED, "scheduled": 2, "retrying": 2, "dead": 2, "blocked": 11}
    values |= {"running": "alone", "throttled": "alone", "staged": 6}
    assert {name: native.job(f"n-{name}").result_sync(60) for name in values} == values
    for name, error in (("expired", "Expired"), ("aborted", "JobAborted"), ("doomed", "ValueError")):
        with pytest.raises(JobFailed, match=error):
            native.job(f"n-{name}").result_sync(60)
    with pytest.raises(JobFailed, match="ValueError"):
        native.job("n-rolling-back").result_sync(60)
    assert [native.job(undone).result_sync(60) for undone in ("unbooked", "released")] == [7, 8]

    values = {"queued": Decimal("1.5"), "scheduled": 4, "retrying": 1, "dead": 0, "chained": 12, "body": 11}
    values |= {"running-late": "again", "drained": 21, "grown": 8, "staged0": 0, "staged3": 6}
    # What had ended is not run again, and what was to follow it is sent.
    values |= {"recorded": 1, "next": 2, "errback": "c-recorded-failure: ValueError('not yet')"}
    assert {name: app.AsyncResult(f"c-{name}").get(60) for name in values} == values
    assert type(app.AsyncResult("c-running-early").get(60, propagate=False)).__name__ == "WorkerLostError"
    for revoked in ("c-stopped", "c-stamped"):
        assert type(app.AsyncResult(revoked).get(60, propagate=False)).__name__ == "TaskRevokedError"
    wait_until(lambda: len(detail(Subject(app), "c-twins").attempts) == 2)


ROLLOUTS = ["table:rollouts", "table:running-rollouts"]
LINES = """
    tasks:WORKER rules line:TASK→KEY→QUEUE→RANK keys:TASK turns:TASK→QUEUE→RANK fronts:TASK→QUEUE→RANK
    offers:QUEUE shared first:DIGEST profiles lines:TASK busiest timers
""".split()  # noqa: SIM905


def test_a_fixture_that_is_written_now_has_every_documented_key(tmp_path):
    write(tmp_path / "new.json")
    assert_has_every_documented_key(tmp_path / "new.json")


def test_the_newest_fixture_has_every_documented_key():
    assert_has_every_documented_key(
        FIXTURES[-1],
        added_since=[
            "places:QUEUE",
            "table:cron-next",
            "expiries",
            "table:times",
            "saved",
            "table:running-beats",
            "table:signed-out",
            "table:outbox",
            "table:outbox-names",
            "replayed:ID",
            *ROLLOUTS,
            *LINES,
        ],
    )


def assert_has_every_documented_key(fixture, added_since=()):
    page = (ROOT / "docs" / "storage.md").read_text().partition("## Channels")[0]
    cells = (line.split("|")[1] for line in page.splitlines() if line.startswith("| `"))
    documented = {name for cell in cells for name in re.findall(r"`([^`]+)`", cell)}
    stored = [re.sub(r"^shim:\{\w+\}:", "", key) for key in json.loads(fixture.read_text())]
    patterns = {
        name: re.sub(r"(→?[A-Z]+)+", lambda found: ".+" + "\t.*" * found[0].count("→", 1), name)
        for name in documented
    }
    assert {name for name in documented if not any(re.fullmatch(patterns[name], key) for key in stored)} <= {
        "reply:TOKEN",  # Only its asker reads it.
        "lanes:WORKER",  # Only its worker does.
        "fenced:WORKER",  # The same.
        "selected",  # A worker makes these again.
        "selection:NAME",
        "ready:NAME",
        "unswept",  # It lasts for a few exchanges.
        "journal:CONSUMER",  # These come and go with the moment at which workers are killed.
        "orphans",
        "runs:ID",
        "stopping",  # Without it, a dead worker's jobs count as lost.
        "foreign:KEY",  # Nothing reads these two.
        "shim-unreadable:QUEUE",
        "feed:history:medium",  # These come with volume. The feeds are laid out as the small one is.
        "feed:history:large",
        "table:trimmed",
        "table:trimmed-letters",
        "unlogged",
        "hidden:LETTER",  # These three come with secrets, or with a setting.
        "feed:history:KIND:LIFE",
        "table:history-lives",
        "table:beat-claims",  # It is empty between runs.
        "table:one-slot-workers",  # Running workers write these two again within a second.
        "table:turns",
        "table:bindings:EXCHANGE",  # Running workers write it again.
        *added_since,
    }


def test_every_key_and_table_is_documented():
    page, source = (ROOT / "docs" / "storage.md").read_text(), ROOT / "shim"
    code = "".join(path.read_text() for pattern in ("*.py", "*.lua") for path in source.rglob(pattern))
    names = set(re.findall(r"""(?:prefix \.\. '|channels \.\. '|\b(?:Key|Channel)\(f?")([a-z:]+)""", code))
    names |= {
        f"table:{name}" for name in re.findall(r'^_?(?:\w+_)?(?:TABLE|TOTALS)\b.* = "([a-z-]+)"', code, re.M)
    }
    stored = [key for key in json.loads(FIXTURES[-1].read_text()) if not key.endswith(":fixture-ids")]
    names |= {key.rstrip("0123456789") for key in re.findall(r"\}:((?:table|feed):\S+)", " ".join(stored))}
    assert len(names) > 40
    assert {name for name in names if f"`{name}" not in page} == set()
