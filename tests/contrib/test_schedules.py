import json
import signal
import sys
import time
from datetime import UTC, datetime

import pytest

from shim.compat.beat import ScheduleEntry
from shim.contrib.monitor.schedules import schedules
from shim.contrib.monitor.subject import Subject
from shim.interop.beat_runs import BeatRuns
from tests.contrib import shop
from tests.contrib.web import BEARER, stranger
from tests.support.waiting import wait_until


def by_name(app):
    return {each.name: each for each in schedules(Subject(app))}


def test_cron_tasks_and_beat_entries_know_their_next_run(idle_native, redis_url):
    audit = by_name(idle_native)["stock.audit"]
    assert (audit.last_run, datetime.fromtimestamp(audit.next_run, UTC).hour) == (None, 3)
    nightly = by_name(shop.compat_app(redis_url, timezone="Asia/Tokyo"))["nightly report"]
    assert datetime.fromtimestamp(nightly.next_run + 30, UTC).strftime("%H:%M") == "17:30"
    assert nightly.schedule == "30 2 * * * Asia/Tokyo"
    assert 0 < nightly.next_run - time.time() <= 86400


def test_the_next_run_follows_the_last_that_beat_recorded(idle):
    runs = BeatRuns(idle)
    runs.declared = {"sync stock"}
    for name in ("sync stock", "from a database"):
        sent = runs.send(ScheduleEntry(name, "orders.total", schedule=300, app=idle), None, [])
        found = by_name(idle)[name]
        assert (found.last_run, found.schedule) == (sent.at, "every 5.00 minutes")
        assert found.next_run == pytest.approx(sent.at + 300, abs=30)


DJANGO = """
import json, sys, django
from datetime import UTC, datetime, timedelta
from django.conf import settings
from django.core.management import call_command
from shim.contrib.monitor.schedules import schedules
from shim.contrib.monitor.subject import Subject
from tests.contrib import shop

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[2]}
settings.configure(INSTALLED_APPS=["django_celery_beat"], DATABASES={"default": database}, TIME_ZONE="UTC")
app = shop.compat_app(sys.argv[1], beat_schedule={})
app.set_current()
django.setup()
print("before its tables:", schedules(Subject(app)))
call_command("migrate", verbosity=0)
from django_celery_beat.models import ClockedSchedule, CrontabSchedule, IntervalSchedule, PeriodicTask

now, day = datetime.now(UTC), timedelta(days=1)
nine = {"crontab": CrontabSchedule.objects.create(minute="0", hour="9", timezone="Asia/Tokyo")}
hourly = {"interval": IntervalSchedule.objects.create(every=1, period="hours")}
at = lambda moment: {"clocked": ClockedSchedule.objects.create(clocked_time=moment), "one_off": True}
rows = {
    "morning": nine,
    "off": {**nine, "enabled": False},
    "off, and in the code": {**hourly, "enabled": False},
    "late": {**hourly, "last_run_at": now - day},
    "next week": {**hourly, "start_time": now + 7 * day},
    "again next week": {**hourly, "start_time": now + 7 * day, "last_run_at": now - day},
    "mornings from next week": {**nine, "start_time": (now + 7 * day).replace(hour=12)},
    "expired": {**hourly, "expires": now - day, "last_run_at": now - 2 * day},
    "expiring": {**hourly, "expires": now + timedelta(minutes=30)},
    "ran once": {**hourly, "one_off": True, "total_run_count": 1, "last_run_at": now - day},
    "tomorrow": at(now + day),
    "missed": at(now - day),
    "broken": {"crontab": CrontabSchedule.objects.create(minute="61")},
}
for name, fields in rows.items():
    PeriodicTask.objects.create(name=name, task="reports.build", **fields)
PeriodicTask.objects.update(date_changed=now - 2 * day)
PeriodicTask.objects.filter(name__in=["morning", "expiring"]).update(date_changed=now)
app.conf.beat_schedule = {"off, and in the code": {"task": "reports.build", "schedule": 5}}
print(json.dumps([now.timestamp(), {each.name: vars(each) for each in schedules(Subject(app))}]))
"""


@pytest.mark.parametrize(
    "launch", [("-m", "shim", "exec", "--", sys.executable), ()], ids=["compat", "bridged"]
)
def test_django_celery_beats_rows_say_whether_and_when_they_run(spawn, redis_url, tmp_path, launch):
    env = {} if launch else {"SHIM_BRIDGE": "1"}
    process = spawn(*launch, "-c", DJANGO, redis_url, tmp_path / "db", env=env)
    assert process.wait(120) == 0, process.output()
    *_, before, after = process.output().splitlines()
    assert before == "before its tables: []"
    now, rows = json.loads(after)
    midnight = now // 86400 * 86400
    expected = {
        "morning": ("", midnight + 86400),
        "off": ("disabled", None),
        "off, and in the code": ("disabled", None),
        "late": ("", now - 23 * 3600),
        "next week": ("not started", now + 7 * 86400),
        "again next week": ("not started", now + 7 * 86400),
        "mornings from next week": ("not started", midnight + 8 * 86400),
        "expired": ("expired", None),
        "expiring": ("expires first", None),
        "ran once": ("done", None),
        "tomorrow": ("", now + 86400),
        "missed": ("", now - 86400),
        "broken": ("invalid", None),
    }
    assert {name: (row["status"], row["next_run"]) for name, row in rows.items()} == {
        name: (status, moment and pytest.approx(moment, abs=60))
        for name, (status, moment) in expected.items()
    }
    assert rows["morning"]["schedule"].endswith("Asia/Tokyo") and rows["morning"]["source"] == "database"
    assert rows["tomorrow"]["schedule"].startswith("once, at 2")


@pytest.mark.parametrize("bridge", ["", "1"], ids=["standalone", "bridged"])
def test_the_page_says_when_no_beat_runs(spawn, idle, redis_url, tmp_path, bridge):
    def warns(app=idle):
        return "No beat is running" in stranger(app).get("/schedules", headers=BEARER).text

    assert warns() and not warns(shop.compat_app(redis_url, beat_schedule={}))
    argv = (
        "-m",
        "celery" if bridge else "shim",
        "-A",
        "tests.contrib.shop:app",
        "beat",
        "-s",
        tmp_path / "runs",
    )
    beat = spawn(*argv, env={"SHOP_URL": redis_url, "SHIM_BRIDGE": bridge})
    wait_until(lambda: not warns(), message=beat.output)
    assert warns(shop.compat_app(redis_url, task_default_queue="another app's"))
    beat.signal(signal.SIGTERM)
    wait_until(warns)
