import asyncio
import itertools
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from shim import ConfigError
from shim.core.api.cron import TABLE, Schedule, Ticker
from shim.core.ops import tables
from tests.support.waiting import eventually

BERLIN = ZoneInfo("Europe/Berlin")


def ticks(expression, start, days):
    schedule, moment = Schedule(expression, None, "Europe/Berlin"), start.timestamp()
    # As a worker does, each search starts a little after the tick before.
    while (moment := schedule.next_after(moment + 0.25)) < start.timestamp() + days * 86400:
        yield moment


@pytest.mark.parametrize(
    "start", [datetime(2026, 3, 28, 12, tzinfo=UTC), datetime(2026, 10, 24, 12, tzinfo=UTC)]
)
def test_when_clocks_change_no_hour_is_missed_and_a_daily_job_runs_once(start):
    hourly = list(ticks("15 * * * *", start, 2))
    assert {later - earlier for earlier, later in itertools.pairwise(hourly)} == {3600}
    days = [datetime.fromtimestamp(tick, BERLIN).day for tick in ticks("30 2 * * *", start, 2)]
    assert days == [start.day + 1, start.day + 2]


def test_a_daily_job_that_fired_late_in_the_repeated_hour_does_not_fire_again():
    late = datetime(2026, 10, 25, 2, 10, fold=1, tzinfo=BERLIN).timestamp()
    assert datetime.fromtimestamp(Schedule("30 2 * * *", None, BERLIN).next_after(late), BERLIN).day == 26


async def test_each_tick_fires_once_however_many_workers_run(app, work):
    fired = []
    app.cron(every=0.2, name="tick")(lambda: fired.append(time.time()))
    started = time.time()
    for _ in range(4):
        await work(app)
    await eventually(lambda: len(fired) >= 6)
    assert len(fired) <= (time.time() - started) / 0.2 + 1


def test_missed_ticks_become_one_and_a_stale_scheduler_fires_nothing(any_app, monkeypatch):
    task = any_app.cron("0 * * * *", name="hourly")(lambda: None)
    ticker, noon = Ticker(task, any_app.schedules["hourly"]), datetime(2026, 1, 1, 12, tzinfo=UTC).timestamp()
    assert (ticker.fire_if_due(noon + 600), any_app.queue_size_sync()) == (3000, 0)
    stale = any_app.store.run(tables.get(TABLE, "hourly"))
    for _ in range(2):
        assert (ticker.fire_if_due(noon + 5 * 3600), any_app.queue_size_sync()) == (3600, 1)

    def read_before_the_other_fired(*_):
        return stale
        yield

    monkeypatch.setattr(tables, "setdefault", read_before_the_other_fired)
    ticker.fire_if_due(noon + 5 * 3600)
    assert any_app.queue_size_sync() == 1


@pytest.mark.parametrize(
    ("args", "options", "complaint"),
    [
        ((), {}, "either five fields"),
        (("* * * * *",), {"every": 5}, "either five fields"),
        (("* * * * * *",), {}, "five fields"),
        (("61 * * * *",), {}, "Bad minute"),
        (("0 0 30 2 *",), {}, "Bad cron expression"),
        (("* * * * *",), {"tz": "Mars/Olympus"}, "Unknown time zone"),
        ((), {"every": 0}, "more than 0"),
    ],
)
def test_a_bad_schedule_is_refused(app, args, options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        app.cron(*args, **options)


def test_a_cron_task_cannot_need_arguments(app):
    with pytest.raises(ConfigError, match="no arguments"):
        app.cron(every=1)(lambda needed: None)


async def test_a_burst_worker_fires_what_is_due_once_and_drains(app):
    ticks = []

    @app.cron(every=0.001)
    async def slower_than_its_ticks():
        ticks.append(await asyncio.sleep(0.05))

    for _ in range(3):
        await app.run(burst=True)
    assert len(ticks) == 2  # The first run only starts the count.


def test_the_fixture_fires_no_cron(app, shim_queue):
    tick = app.cron(every=0.001, name="tick")(lambda: None)
    queue = shim_queue(app)
    for _ in range(2):
        tick.enqueue_sync()
        queue.run_sync()
    assert len(queue.enqueued) == 2


def test_a_schedule_that_is_edited_to_a_time_just_past_waits_for_its_next(any_app):
    task = any_app.cron("0 18 * * *", name="daily")(lambda: None)
    midnight = datetime(2026, 1, 1, tzinfo=UTC).timestamp()

    def start(expression, hour):
        Ticker(task, Schedule(expression, None, None)).fire_if_due(midnight + hour * 3600)
        return any_app.queue_size_sync()

    assert start("0 18 * * *", 1) == 0
    assert [start("0 9 * * *", hour) for hour in (9.1, 9.2, 33.5)] == [0, 0, 1]
    # The tick at 09:00 was owed when this edit came.
    assert start("0 9,18 * * *", 57.5) == 2
