"""Time zones, `eta`, `expires`, retries and time limits."""

import decimal
import time
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from celery.exceptions import SoftTimeLimitExceeded

from tests.incidents.harness import cases, echo, naps, report, shared_worker
from tests.parity.harness import WAIT, app, note, notes


@app.task
def tells_the_time():
    return time.time()


@report("celery/celery/issues/1065")
@cases("utc", utc_on=True, utc_off=False)
def test_a_countdown_when_the_app_and_machine_are_in_other_zones(site, utc):
    site.settings.update(enable_utc=utc, timezone="Asia/Shanghai")
    site.worker(env={"TZ": "America/New_York"})
    sent = time.time()
    assert site.run(tells_the_time, countdown=1) >= sent + 0.9
    assert site.run(echo, 1, expires=600) == 1


@report("celery/celery/issues/4245")
@shared_worker
@cases("zone", naive=None, east=ZoneInfo("Asia/Kolkata"), west=ZoneInfo("America/St_Johns"))
def test_an_eta_with_or_without_a_zone(zone):
    due = datetime.now(zone or UTC) + timedelta(seconds=0.5)
    result = tells_the_time.apply_async(eta=due.replace(tzinfo=zone))
    assert result.get(timeout=WAIT) >= due.timestamp() - 0.1


@report("celery/celery/issues/3431")
@shared_worker
@cases(
    "options",
    year_1018={"eta": datetime(1018, 6, 2, tzinfo=UTC)},
    year_1={"eta": datetime.min.replace(tzinfo=UTC)},
    epoch={"eta": datetime.fromtimestamp(0, UTC)},
    negative={"countdown": -(10**10)},
)
def test_a_call_that_was_due_long_ago_runs(options):
    assert echo.apply_async((1,), **options).get(timeout=WAIT) == 1


@report("probablyskela/periodic-queue-bot/pull/3")
@shared_worker
@cases(
    "options",
    year_9999={"eta": datetime(9999, 1, 1, tzinfo=UTC)},
    centuries={"countdown": 10**10},
)
def test_a_call_that_is_due_in_centuries_waits(options):
    waiting = echo.apply_async((1,), **options)
    assert naps.delay(0.3).get(timeout=WAIT) == "rested"
    assert waiting.state == "PENDING"


@report("celery/celery/issues/4560")
@shared_worker
@cases(
    "options",
    text={"eta": "2020-01-01T00:00:00+00:00"},
    zulu={"eta": "2020-01-01T00:00:00Z"},
    short_fields={"eta": "2020-1-1T00:00:00"},
    date={"eta": date(2020, 1, 1)},
    decimal={"countdown": decimal.Decimal("0.1")},
    both={"countdown": 0.1, "eta": datetime(9000, 1, 1, tzinfo=UTC)},
    never_expires={"expires": datetime.max.replace(tzinfo=UTC)},
    expires_text={"expires": "9000-01-01T00:00:00+00:00"},
    expires_naive={"expires": datetime(9000, 1, 1)},
    expires_in_centuries={"expires": 10**10},
)
def test_a_time_in_another_form(options):
    assert echo.apply_async((1,), **options).get(timeout=WAIT) == 1


@app.task(bind=True, autoretry_for=(KeyError,), retry_kwargs={"countdown": 0}, max_retries=2)
def retries_once(self):
    if not self.request.retries:
        raise KeyError
    return {"expires": self.request.expires, **self.request.delivery_info}


@report("celery/celery/issues/7091")
@shared_worker
def test_an_automatic_retry_keeps_its_expiry():
    assert retries_once.apply_async(expires=600).get(timeout=WAIT)["expires"]


@report("celery/celery/issues/5654")
@shared_worker
def test_a_retry_keeps_its_queue_and_priority():
    seen = retries_once.apply_async(queue="other", priority=6).get(timeout=WAIT)
    assert (seen["routing_key"], seen["priority"]) == ("other", 6)


@app.task(bind=True, max_retries=5)
def works_through(self, items):
    note(self.request.id, items.pop())
    if items:
        raise self.retry(countdown=0)


@report("celery/celery/issues/6135")
@shared_worker
def test_a_retry_carries_the_arguments_as_the_task_left_them():
    result = works_through.delay([1, 2, 3])
    result.get(timeout=WAIT)
    assert notes(result.id) == [3, 2, 1]


@report("celery/celery/issues/1300")
@cases("limit", month=30 * 86400, decades=10**9, largest=2**63 - 1, zero=0)
def test_a_time_limit_that_is_meant_as_none(site, limit):
    site.worker()
    assert site.run(naps, 0.5, time_limit=limit, soft_time_limit=limit) == "rested"
    assert site.run(echo, 1) == 1


@app.task(soft_time_limit=0.5)
def outlasts_its_limit():
    try:
        time.sleep(WAIT)
    except SoftTimeLimitExceeded:
        return "caught"


@report("celery/celery/issues/6873")
@shared_worker
def test_the_soft_limit_comes_every_time():
    results = [outlasts_its_limit.delay() for _ in range(9)]
    assert [result.get(timeout=WAIT / 2) for result in results] == ["caught"] * 9


@report("celery/celery/issues/4287")
def test_a_call_expires_while_it_waits_behind_another(site):
    site.worker()
    site.send(naps, 1.5)
    late = site.send(echo, 1, expires=0.5)
    with pytest.raises(Exception, match="expired"):
        late.get(timeout=WAIT)


@app.task
def takes_its_turn(key, name, seconds=0):
    note(key, name)
    time.sleep(seconds)


@report("celery/celery/issues/2541")
def test_a_delayed_call_does_not_wait_behind_a_later_backlog(site):
    key = str(site.folder)
    site.send(takes_its_turn, key, "delayed", countdown=3)
    for _ in range(100):
        site.send(takes_its_turn, key, "backlog", 0.05)
    site.worker()
    assert notes(key, 101).index("delayed") < 80
