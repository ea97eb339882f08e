"""Writes this release's fixture: `python -m tests.stored.write`. Each job's id says what became of it."""

import shutil
import sys
import tempfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from unittest import mock

import shim
from shim.bridge.ops import routes
from shim.bridge.ops.rollout import state
from shim.compat import Celery, chord
from shim.compat.beat import ScheduleEntry
from shim.contrib.dashboard import sign_outs
from shim.contrib.monitor.search import Filter, search
from shim.contrib.outbox import names
from shim.core.ops import queries
from shim.core.redis.store import FORMAT
from shim.interop import stamps
from shim.interop.beat_presence import Presence
from shim.interop.beat_runs import BeatRuns
from tests.stored import copies, interrupted
from tests.stored.app import build
from tests.support.processes import ROOT, Process
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

FAR_OFF = datetime(2200, 1, 1, tzinfo=UTC)
TYPED = (1, Decimal("9.99"), FAR_OFF)
HELD = "held"
"""A queue that is paused."""
SUCCESSES = ("n-succeeded", "n-arrived", "n-booked", "c-succeeded", "c-arrived", "c-inviter")

# So that the fixture names neither the machine that wrote it nor its folders.
_WORKER = """
import socket, sys
socket.gethostname = lambda: "host"
from shim.cli import main
sys.exit(main("-A tests.stored.app worker -c 10 -n writer@host".split()))
"""


def send_native(app):
    def task(name, job_id, **options):
        return app.tasks[f"n.{name}"].options(job_id=job_id, **options)

    task("echo", "n-succeeded").enqueue_sync(TYPED)
    task("echo", "n-queued", queue=HELD, priority="high").enqueue_sync(TYPED)
    task("echo", "n-scheduled", at=FAR_OFF).enqueue_sync(2)
    task("echo", "n-expired", queue=HELD, expires=datetime(2020, 1, 1, tzinfo=UTC)).enqueue_sync(3)
    task("echo", "n-aborted", queue=HELD).enqueue_sync(4).abort_sync()
    task("flaky", "n-retrying", retries=1).enqueue_sync()
    task("flaky", "n-dead").enqueue_sync()
    task("flaky", "n-replayed").enqueue_sync()
    members = [task("echo", "n-arrived").call(5), task("echo", "n-awaited", queue=HELD).call(6)]
    shim.gather(members).then(task("total", "n-blocked")).enqueue_sync()
    task("book", "n-booked").call(7).then(task("refuse", "n-doomed", queue=HELD)).enqueue_sync()


def send_celery(app):
    def call(name, task_id, *args, **options):
        return app.tasks[f"c.{name}"].s(*args).set(task_id=task_id, **options)

    call("add", "c-succeeded", 1, 2).delay()
    call("add", "c-queued", Decimal("0.5"), 1, queue=HELD, priority=6).delay()
    call("add", "c-scheduled", 2, 2, eta=FAR_OFF).delay()
    call("add", "c-aborted", 0, 0, queue=HELD).delay().revoke()
    call("flaky", "c-retrying", True).delay()
    call("flaky", "c-dead", False).delay()
    (call("add", "c-chain", 1, 1, queue=HELD) | call("add", "c-chained", 10)).delay()
    members = [call("add", "c-arrived", 1, 4), call("add", "c-awaited", 2, 4, queue=HELD)]
    chord(members, call("total", "c-body")).delay()
    chord([call("invite", "c-inviter", HELD)], call("total", "c-grown")).delay()
    for number in (1, 2):
        call("add", "c-twins", number, number, queue=HELD).delay()
    app.GroupResult("c-saved", [app.AsyncResult("c-succeeded")]).save()
    stamped = call("add", "c-stamped", 0, 0, queue=HELD)
    stamped.stamp(batch="revoked")
    stamped.delay()
    with Celery(broker=app.conf.broker_url, backend="rpc://", set_as_current=False) as rpc:
        rpc.backend.mark_as_done("c-rpc", 5)


def send_what_hangs(app):
    app.tasks["c.early"].apply_async(task_id="c-running-early")
    app.tasks["c.late"].apply_async(task_id="c-running-late")
    app.tasks["c.late"].apply_async(task_id="c-stopped")
    (
        app.tasks["c.watched"].s().set(task_id="c-recorded") | app.tasks["c.add"].s(1).set(task_id="c-next")
    ).delay()
    app.tasks["c.flaky"].apply_async(
        [False], task_id="c-recorded-failure", link_error=app.tasks["c.errback"].s()
    )
    reserve, refuse = app.native.tasks["n.reserve"], app.native.tasks["n.refuse"]
    reserve.call(8).then(reserve).then(refuse.options(job_id="n-rolling-back")).enqueue_sync()
    alone = app.native.tasks["n.alone"]
    alone.options(job_id="n-running").enqueue_sync()
    wait_until(lambda: app.native.store.run(queries.progress("n-running")))
    alone.options(job_id="n-throttled").enqueue_sync()
    alone.options(job_id="n-keyed", key="acme", queue=HELD).enqueue_sync()
    alone.options(debounce=3600, idempotency_key="once", queue=HELD).enqueue_sync()


def record_schedules_and_routes(app):
    runs = BeatRuns(app)
    runs.declared = {"often"}
    runs.send(ScheduleEntry("often", app=app, **app.conf.beat_schedule["often"]), None, [])
    app.native.store.run(
        routes.offer({"c.add": "swapped", "c.total": "unswapped", "n.echo": "native"}, ["celery"])
    )
    app.native.store.run(routes.put("c.t*", 10))
    rollout = state.Rollout("c.add", "first", state.Plan(), {"c.add": state.TaskRollout(100, 0.0)})
    table = app.native.store.run(routes.read())
    app.native.store.run(state.commit(rollout, None, table, routes.by_rollout("c.add", 100, rollout.id)))
    app.native.store.run(names.adopt("shim:{default}:@redis://host:6379/0"))
    app.native.store.run(names.note_sweep())
    app.native.store.run(stamps.revoke({"batch": "revoked"}))
    app.native.store.run(Presence(app, "beat@host", 0)._renew())
    app.native.store.run(Presence(app, '["app", "celery", "beat"]', 0, "running-beats")._renew())
    app.native.store.run(sign_outs.add("session", 60))


def in_django(url, *functions, cwd=None):
    """Call these functions of `django_jobs` in a process of their own. Returns its output."""
    source = (
        "import socket; socket.gethostname = lambda: 'host'; from tests.stored import django_jobs as jobs"
    )
    env = {"STORED_URL": url, "DJANGO_SETTINGS_MODULE": "tests.stored.django_site"}
    with Process(
        "-c", source + "".join(f"; jobs.{name}()" for name in functions), cwd=cwd, env=env
    ) as process:
        assert process.wait() == 0
        return process.output()


def wait_for(app, ids=(), **counts):
    wait_until(
        lambda: all(len(search(app, Filter(state, ids=ids)).rows) >= counts[state] for state in counts)
    )


def write(path):
    with (
        tempfile.TemporaryDirectory(prefix="stored-") as folder,
        RedisServer(folder) as server,
        mock.patch("shim.compat.utils.nodenames.gethostname", lambda: "host"),
    ):
        for package in ("shim", "tests/stored"):
            shutil.copytree(
                ROOT / package, Path(folder, package), ignore=shutil.ignore_patterns("__pycache__")
            )
        Path(folder, "tests/__init__.py").touch()
        app, client = build(server.url()), server.client()
        app.native.pause_sync(HELD)
        with Process("-c", _WORKER, cwd=folder, env={"STORED_URL": server.url(), "STORED_WRITING": "1"}):
            send_native(app.native)
            send_celery(app)
            record_schedules_and_routes(app)
            wait_for(app.native, succeeded=6, ids=SUCCESSES)
            wait_for(app.native, retrying=2, failed=3)
            send_what_hangs(app)
            wait_for(app.native, running=7, throttled=1)
            wait_until(lambda: b"\trollback\t" in b"".join(client.hvals("shim:{default}:jobs")))
            wait_until(lambda: client.hlen("shim:{default}:recorded") == 2)
        app.AsyncResult("c-stopped").revoke()
        app.native.replay_sync(*(each for each in app.native.dead_letters_sync() if each.id == "n-replayed"))
        interrupted.stage_workflows(app)
        interrupted.migrate(app, client)
        in_django(server.url(), "write", cwd=folder)
        copies.save(client, path)


if __name__ == "__main__":
    if (path := copies.FOLDER / f"format-{FORMAT}.json").exists():
        sys.exit(f"{path} exists, and a released fixture must stay as it is.")
    write(path)
