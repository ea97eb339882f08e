import contextlib
import pickle
import signal
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from celery import beat, signals
from celery.schedules import crontab, schedule

from tests.parity.harness import COMMAND, app, core_differs, make_app, note, notes, wait_for_control
from tests.support.celery_versions import celery_has, needs
from tests.support.processes import Process

periodic = make_app("beat", beat_max_loop_interval=0.2)


@periodic.task(shared=False)
def tock(key):
    note(key, "ran")


@periodic.on_after_configure.connect
def add_entries(sender, **_):
    sender.add_periodic_task(0.2, tock.s("embedded beat"), name="often", expires=60)


@signals.beat_init.connect
@signals.beat_embedded_init.connect
def note_signal(signal, sender, **_):
    if sender.app is periodic:
        note("beat signals", signal.name)


class Stage:
    """An app with one hourly entry, a clock to move, and a list of the calls sent."""

    def __init__(self, folder):
        self.folder, self.sent = folder, []
        self.now = datetime(2030, 1, 1, 0, 30, tzinfo=UTC)
        self.app = make_app("beat-library")
        self.app.main = self.task = str(uuid.uuid4())
        self.app.now = lambda: self.now
        self.entries = self.app.conf.beat_schedule = {"hourly": {"task": self.task, "schedule": crontab(0)}}
        signals.before_task_publish.connect(self.hear, sender=self.task)

    def hear(self, body, routing_key, **_):
        self.sent.append((*body[:2], routing_key))

    def start(self, file="schedule"):
        scheduler = beat.PersistentScheduler(self.app, schedule_filename=str(self.folder / file))
        self.run(scheduler)
        return scheduler

    def run(self, *schedulers, minutes=0):
        self.now += timedelta(minutes=minutes)
        for scheduler in schedulers * 3:
            scheduler.tick()
        return len(self.sent)


@pytest.fixture
def stage(tmp_path):
    stage = Stage(tmp_path)
    stage.app.set_current()  # Celery's entries lose their app on the way through the schedule file.
    yield stage
    app.set_current()


def test_an_entry_fires_when_due_and_missed_runs_coalesce(stage):
    scheduler = stage.start()
    assert [stage.run(scheduler, minutes=minutes) for minutes in (29, 1, 59, 1, 600)] == [0, 1, 1, 2, 3]
    assert scheduler.schedule["hourly"].total_run_count == 3
    assert scheduler.tick() == scheduler.max_interval == 300


def test_arguments_options_and_lazy_values(stage):
    stage.entries["hourly"].update(
        schedule=timedelta(hours=1),
        args=[1, beat.BeatLazyFunc(int, "1")],
        kwargs={"a": beat.BeatLazyFunc(str.upper, "b")},
        options={"queue": "reports"},
    )
    stage.run(stage.start(), minutes=60)
    assert [(list(args), *rest) for args, *rest in stage.sent] == [([1, 1], {"a": "B"}, "reports")]


def test_a_restart_remembers_the_last_run(stage):
    first = stage.start()
    stage.run(first, minutes=30)
    first.close()
    second = stage.start()
    assert len(stage.sent) == 1
    second.close()
    stage.run(minutes=70)
    assert stage.start().schedule["hourly"].total_run_count == len(stage.sent) == 2


def test_two_beats_fire_an_entry_once(stage):
    assert stage.run(stage.start("a"), stage.start("b"), minutes=30) == core_differs(celery=2, shim=1)


def test_a_restart_without_the_file_skips_nothing(stage):
    stage.start("first container").close()
    stage.run(minutes=31)
    stage.start("second container")
    assert len(stage.sent) == core_differs(celery=0, shim=1)


def test_an_entry_added_while_running(stage):
    scheduler = stage.start()
    scheduler.add(name="added", task=stage.task, schedule=60, args=["added"])
    stage.run(scheduler, minutes=1)
    assert [list(args) for args, *_ in stage.sent] == [["added"]]


@needs("a beat that outlives a broken entry")
def test_broken_entries_do_not_hold_up_the_rest(stage):
    class Broken(schedule):
        def is_due(self, last_run_at):
            raise RuntimeError

    stage.entries["undecided"] = {"task": stage.task, "schedule": Broken(1)}
    stage.entries["unsendable"] = {"task": "other", "schedule": 60, "args": [beat.BeatLazyFunc(int, "x")]}
    scheduler = beat.Scheduler(stage.app)
    stage.run(scheduler)
    assert stage.run(scheduler, scheduler, minutes=30) == 1


def test_a_backend_that_cannot_expire_results_gets_a_cleanup_entry(stage):
    assert "celery.backend_cleanup" not in stage.start("a").schedule
    stage.app.backend.supports_autoexpire = False
    assert stage.start("b").schedule["celery.backend_cleanup"].schedule == crontab(0, 4)


def test_merging_keeps_history_and_updating_does_not(stage):
    scheduler = beat.Scheduler(stage.app)
    scheduler.add(name="gone", task=stage.task, schedule=60)
    scheduler.reserve(scheduler.schedule["hourly"])
    changed = {"hourly": {"task": "changed", "schedule": 60}}
    scheduler.merge_inplace(changed)
    assert [(e.task, e.total_run_count) for e in scheduler.schedule.values()] == [("changed", 1)]
    scheduler.update_from_dict(changed)
    assert scheduler.schedule["hourly"].total_run_count == 0


def test_an_entry_has_defaults_and_survives_pickling(stage):
    entry = beat.ScheduleEntry("name", "task", None, None, 60, kwargs=None, relative=True, app=stage.app)
    assert dict(entry) == {
        "app": stage.app,
        "name": "name",
        "task": "task",
        "args": (),
        "kwargs": {},
        "options": {},
        "schedule": schedule(60),
        "last_run_at": stage.now,
        "total_run_count": 0,
    }
    assert entry.schedule.relative
    copy = pickle.loads(pickle.dumps(next(entry)))
    assert (copy == entry, copy.total_run_count, copy.last_run_at) == (True, 1, stage.now)


def test_a_scheduler_syncs_after_its_first_send_and_then_by_count(stage):
    synced_after = []
    scheduler = beat.Scheduler(stage.app, sync_every_tasks=2)
    scheduler.sync = lambda: synced_after.append(len(stage.sent))
    for _ in range(5):
        stage.run(scheduler, minutes=60)
    assert synced_after == [1, 3, 5]


def test_emptying_the_heap_is_how_a_database_scheduler_reloads(stage):
    scheduler = stage.start()
    assert [event.entry.name for event in scheduler._heap] == ["hourly"]
    scheduler._heap, scheduler.schedules_equal = [], lambda old, new: False
    assert stage.run(scheduler, minutes=30) == 1


@pytest.mark.parametrize("ending", [None, SystemExit, KeyboardInterrupt, ZeroDivisionError])
def test_a_service_ticks_until_it_ends_and_then_closes_its_scheduler(stage, ending):
    calls = []

    class Scripted(beat.Scheduler):
        def tick(self):
            calls.append("tick")
            if calls.count("tick") < 3:
                return 0.001 if len(calls) == 1 else None
            if ending:
                raise ending
            return service.stop()

        def sync(self):
            calls.append("sync")

    service = beat.Service(stage.app, max_interval=7, scheduler_cls=Scripted)
    with pytest.raises(ending) if ending is ZeroDivisionError else contextlib.nullcontext():
        service.start()
    service.stop(wait=True)
    assert (calls, service.scheduler.max_interval) == (["tick", "sync", "tick", "tick", "sync"], 7)


def test_a_worker_with_an_embedded_beat(start_worker, tmp_path):
    worker = start_worker(f"{__name__}:periodic", "-B", "-s", tmp_path / "schedule")
    notes("embedded beat", 2)
    assert notes("beat signals")[-2:] == ["beat_init", "beat_embedded_init"]
    worker.wait_for(f"Scheduler: Sending due task often ({tock.name})")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0


def test_the_beat_command(tmp_path):
    flags = ["-l", "info", "-s", tmp_path / "schedule", "--pidfile", tmp_path / "pid"]
    remote = ["--enable-remote-control", "-n", "clock@here"] if celery_has("remote control of beat") else []
    with Process(*COMMAND, "-A", f"{__name__}:periodic", "beat", *flags, *remote) as process:
        process.wait_for("Sending due task often", count=2)
        assert (tmp_path / "pid").exists()
        if remote:
            wait_for_control(periodic, "clock@here")
            assert periodic.control.ping(["clock@here"], timeout=60) == [{"clock@here": {"ok": "pong"}}]
        process.signal(signal.SIGTERM)
        assert process.wait() == 0
    assert not (tmp_path / "pid").exists()
    assert list(tmp_path.glob("schedule*"))
