"""Each entry fires once: whatever the scheduler, however many beats, and through crashes and outages."""

import heapq
import pickle
import threading
from datetime import UTC, datetime, timedelta

import pytest

from shim.compat import Celery, beat, signals
from shim.compat.exceptions import ImproperlyConfigured
from shim.compat.schedules import BaseSchedule, crontab
from shim.core.ops import queries, tables
from shim.interop import beat_claim, beat_runs
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until


class OwnTick(beat.Scheduler):
    """Moves an entry on before it sends, as a copy of Celery's loop does."""

    def tick(self):
        if self._heap is None:
            self.populate_heap()
        entry = self._heap[0].entry
        due, wait = self.is_due(entry)
        if due:
            following = self.reserve(entry)
            heapq.heapreplace(self._heap, beat.event_t(self._when(following, wait), 5, following))
            self.apply_entry(entry, producer=self.producer)


class OwnSend(beat.Scheduler):
    def apply_async(self, entry, producer=None, advance=True, **kwargs):
        return self.app.send_task(entry.task)


class NoHeap(beat.Scheduler):
    def tick(self):
        for entry in list(self.schedule.values()):
            if entry.is_due()[0]:
                self.apply_async(entry)


class OnlyIsDue(BaseSchedule):
    def is_due(self, last_run_at):
        return self.now() - last_run_at >= timedelta(hours=1), 60


class World:
    def __init__(self, url):
        self.url = url
        self.now = datetime(2030, 1, 1, 0, 0, 30, tzinfo=UTC)

    def clock(self):
        self.now += timedelta(microseconds=10)
        return self.now

    def app(self, plan=3600, name="shop", skew=0, **settings):
        app = Celery(name, broker=self.url, set_as_current=False, **settings)
        app.now = lambda: self.clock() + timedelta(seconds=skew)
        app.conf.beat_schedule = {"hourly": {"task": "report", "schedule": plan}}
        return app

    def beat(self, cls=beat.Scheduler, *args, **kwargs):
        scheduler = cls(self.app(*args, **kwargs))
        scheduler.tick()
        return scheduler

    def run(self, *beats, minutes=60):
        """Let time pass and the beats tick, and return how many jobs there now are."""
        self.now += timedelta(minutes=minutes)
        for scheduler in beats * 2:
            scheduler.tick()
        return len(self.app().native.store.run(queries.ready("celery")))


@pytest.fixture
def world(redis_url):
    return World(redis_url)


@pytest.mark.parametrize("cls", [beat.Scheduler, OwnTick, OwnSend, NoHeap])
@pytest.mark.parametrize(
    "plan", [lambda: 3600, lambda: crontab(0), OnlyIsDue], ids=["interval", "cron", "custom"]
)
def test_two_beats_fire_once_and_either_carries_on_alone(world, cls, plan):
    first, second = world.beat(cls, plan()), world.beat(cls, plan())
    turns = [(first, second), (second, first), (first,), (first,), (second,), (second, first)]
    assert [world.run(*beats, minutes=61) for beats in turns] == [1, 2, 3, 4, 5, 6]


@pytest.fixture
def quick_lapse(monkeypatch):
    monkeypatch.setattr(beat_claim, "LAPSE", 0.25)


def with_task(scheduler, apply_async):
    """Give the entry a task whose `apply_async` is the application's. It gets the real one to call."""

    class Custom(scheduler.app.Task):
        def apply_async(self, *args, **options):
            return apply_async(lambda: super(Custom, self).apply_async(*args, **options))

    scheduler.app.task(name="report", base=Custom, shared=False)(lambda: None)
    return scheduler


@pytest.mark.parametrize("cls", [beat.Scheduler, OwnTick, NoHeap])
def test_a_beat_runs_none_of_the_applications_code_while_another_sends_however_slowly(
    world, cls, monkeypatch
):
    monkeypatch.setattr(beat_claim, "LAPSE", 1.0)
    entered = []
    other = with_task(world.beat(cls), lambda send: entered.append("other"))
    rival = threading.Thread(target=other.tick)

    def slowly(send):
        rival.start()
        rival.join(1.3 if cls is beat.Scheduler else 0.1)
        entered.append("first")
        return send()

    assert world.run(with_task(world.beat(cls), slowly)) == 1
    rival.join()
    assert entered == ["first"]


@pytest.mark.parametrize("takes_lock", [False, True])
def test_a_beat_that_wakes_after_its_claim_lapsed_sends_only_if_no_other_did(
    world, quick_lapse, monkeypatch, takes_lock
):
    monkeypatch.setattr(beat_claim, "_HOLD_AT_MOST", 0)
    other = with_task(world.beat(), lambda send: None if takes_lock else send())
    announced = []

    def frozen(send):
        rival = threading.Thread(target=other.tick)
        rival.start()
        rival.join()
        return send()

    def announce(**_):
        announced.append(1)

    signals.after_task_publish.connect(announce)
    try:
        assert world.run(with_task(world.beat(), frozen)) == 1
    finally:
        signals.after_task_publish.disconnect(announce)
    assert len(announced) == 1


def test_a_run_that_one_beat_fails_to_send_is_left_to_another(world):
    failing, sound = with_task(world.beat(), lambda send: 1 / 0), world.beat()
    assert [world.run(failing), world.run(sound, failing, minutes=0)] == [0, 1]


def test_a_run_that_the_application_declines_is_not_offered_again(world):
    declining, sound = with_task(world.beat(), lambda send: None), world.beat()
    assert [world.run(declining, sound), world.run(sound)] == [0, 1]


def test_a_job_is_in_the_queue_when_apply_async_returns(world):
    def crash_afterwards(send):
        send()
        raise SystemExit

    with pytest.raises(SystemExit):
        world.run(with_task(world.beat(), crash_afterwards))
    assert [world.run(minutes=0), world.run(world.beat(), minutes=1)] == [1, 1]


@pytest.mark.parametrize("has_file", [False, True])
def test_a_crontab_that_is_edited_to_a_time_just_past_waits_for_its_next(world, tmp_path, has_file):
    def start(plan):
        path = tmp_path / "file" if has_file else None
        return world.beat(lambda app: beat.PersistentScheduler(app, schedule_filename=path), plan)

    assert world.run(start(crontab(0, "1,18")), minutes=61) == 1
    world.run(minutes=120)
    assert [world.run(start(crontab(0, 3)), minutes=1) for _restart in range(2)] == [1, 1]
    world.run(minutes=24 * 60)
    assert world.run(start(crontab(0, 3)), minutes=0) == 2


def test_an_edit_does_not_drop_a_run_that_was_owed_or_is_still_to_come(world):
    world.beat(plan=crontab(0, 1))
    world.run(minutes=61)
    assert world.run(world.beat(plan=crontab(0, "1,18")), minutes=0) == 1
    world.beat(plan=crontab(0, 2))
    world.run(minutes=61)
    assert world.run(world.beat(plan=crontab(0, 2)), minutes=0) == 2


@pytest.mark.parametrize(("minute", "jobs"), [(10, 0), (28, 1)])
def test_a_running_beat_fires_an_edit_only_if_its_time_may_have_come_since(world, minute, jobs):
    scheduler = world.beat(plan=crontab(0, 18))
    world.run(scheduler, minutes=30)
    old = scheduler.schedule["hourly"]
    scheduler.add(name="hourly", task="report", schedule=crontab(minute, 0), last_run_at=old.last_run_at)
    assert world.run(scheduler, minutes=0) == jobs


def test_apps_of_one_name_with_their_own_control_exchange_both_fire(world):
    apps = world.app(), world.app()
    apps[1].conf.control_exchange = "staging"
    beats = [beat.Scheduler(app) for app in apps]
    assert [world.run(*beats, minutes=minutes) for minutes in (0, 60)] == [0, 2]


def test_a_second_beat_joins_an_intervals_rhythm(world):
    first = world.beat()
    world.run(first, minutes=40)
    second = world.beat()
    assert [world.run(second, minutes=minutes) for minutes in (19, 1, 59, 1)] == [0, 1, 1, 2]


def test_beats_whose_clocks_disagree_fire_a_crontab_once(world):
    early, late = world.beat(plan=crontab(0), skew=90), world.beat(plan=crontab(0))
    assert [world.run(early, late, minutes=minutes) for minutes in (59, 1, 59, 1)] == [1, 1, 2, 2]


def test_a_crash_after_sending_does_not_repeat(world, tmp_path):
    def start():
        return world.beat(lambda app: beat.PersistentScheduler(app, schedule_filename=tmp_path / "file"))

    crashing = start()
    crashing.sync = lambda: None
    assert world.run(crashing) == 1
    assert world.run(start(), minutes=1) == 1
    assert world.run(start()) == 2


def test_a_crash_before_sending_does_not_skip(world):
    def crash(*args, **kwargs):
        raise SystemExit

    crashing = world.beat()
    crashing.send_task = crash
    with pytest.raises(SystemExit):
        world.run(crashing)
    assert world.run(world.beat(), minutes=1) == 1


def test_apps_that_share_a_redis_do_not_hold_each_other_back(world):
    assert world.run(world.beat(name="shop"), world.beat(name="blog")) == 2


def test_an_entry_that_is_removed_and_put_back_starts_afresh(world):
    world.run(world.beat())
    without = world.app()
    without.conf.beat_schedule = {"other": {"task": "report", "schedule": 10**9}}
    world.run(beat.Scheduler(without), minutes=600)
    assert world.run(world.beat(), minutes=1) == 1


def test_records_of_entries_kept_elsewhere_do_not_pile_up(world):
    world.now = datetime(2020, 1, 1, tzinfo=UTC)
    scheduler = world.beat()
    scheduler.add(name="added", task="report", schedule=60)
    world.run(scheduler)
    store = scheduler.app.native.store
    assert len(store.run(tables.read(beat_runs.TABLE))) == 2
    world.run(world.beat())
    assert ["hourly" in field for field in store.run(tables.read(beat_runs.TABLE))] == [True]


def test_a_run_that_comes_due_in_an_outage_is_sent_afterwards(tmp_path, caplog):
    with RedisServer(tmp_path) as server:
        world = World(server.url())
        scheduler = world.beat()
        server.kill()
        world.now += timedelta(hours=1)
        ticking = threading.Thread(target=scheduler.tick, daemon=True)
        ticking.start()
        wait_until(lambda: "Trying again" in caplog.text)
        server.start()
        ticking.join()
        assert world.run(scheduler, minutes=0) == 1


@pytest.mark.parametrize("content", [b"not a database", pickle.dumps([])])
def test_a_damaged_schedule_file_is_no_obstacle(world, tmp_path, content):
    path = tmp_path / "file"
    beat.PersistentScheduler(world.app(), schedule_filename=path).close()
    for part in tmp_path.iterdir():
        part.write_bytes(content)
    assert world.run(world.beat(lambda app: beat.PersistentScheduler(app, schedule_filename=path))) == 1


def test_an_unwritable_schedule_file_is_no_obstacle(world, tmp_path, caplog):
    path = tmp_path / "missing" / "file"
    assert world.run(world.beat(lambda app: beat.PersistentScheduler(app, schedule_filename=path))) == 1
    assert caplog.text.count("Cannot write") == 1


def test_an_entry_that_the_queue_refuses_does_not_stop_beat(world, caplog):
    scheduler = world.beat()
    scheduler.add(name="refused", task="re\nport", schedule=60)
    assert world.run(scheduler, scheduler) == 1
    assert caplog.text.count("Message Error") == 1


def test_a_malformed_entry_is_named(world):
    with pytest.raises(ImproperlyConfigured, match="'hourly' needs a 'schedule'"):
        world.beat(plan=None)
    with pytest.raises(ValueError, match="from_string"):
        world.beat(plan="0 * * * *")
    assert world.run(world.beat(plan="3600")) == 1
