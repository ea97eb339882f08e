import random
from math import comb

import pytest

from benchmarks.rollout import Case, simulate
from shim import ConfigError
from shim.bridge.ops.rollout import drive
from shim.bridge.ops.rollout.figures import Figures
from shim.bridge.ops.rollout.judge import Seen, Verdict, judge
from shim.bridge.ops.rollout.state import Backlog, Plan, TaskRollout, parse_steps
from shim.bridge.ops.rollout.statistics import fisher, spent_at
from shim.core.model.distribution import bucket_of

PLAN = Plan(min_calls=10, hold=0)


def verdict(shim, celery, percent=50, now=10, **seen):
    return judge(TaskRollout(percent, 0), Seen(now, shim, celery, **seen), PLAN)


def running_for(seconds, calls=50):
    return Figures(calls, runs={bucket_of(seconds): calls})


@pytest.mark.parametrize(("hits", "total", "other_hits", "other_total"), [(3, 4, 1, 4), (9, 40, 50, 900)])
def test_fishers_test_is_the_hypergeometric_tail(hits, total, other_hits, other_total):
    both = hits + other_hits
    ways = sum(comb(total, k) * comb(other_total, both - k) for k in range(hits, min(total, both) + 1))
    assert fisher(hits, total, other_hits, other_total) == pytest.approx(
        ways / comb(total + other_total, both)
    )


def test_all_looks_together_spend_no_more_than_the_error_rate():
    assert 0.99 < sum(map(spent_at, range(1, 10_000))) < 1


def test_one_failure_in_ten_calls_decides_nothing():
    assert verdict(Figures(9, 1), Figures(1_000_000)).action == "hold"


@pytest.mark.parametrize(
    ("shim", "celery", "action", "reason"),
    [
        (Figures(95, 5), Figures(950, 50), "go on", "no worse"),
        (Figures(0, 12), Figures(40), "roll back", "fails more often"),
        (Figures(0, 40), Figures(0, 40), "go on", "no worse"),
        (Figures(40), Figures(3), "hold", "Celery has 3 of 10"),
        (Figures(40, retried=80), Figures(40), "hold", "retried more often"),
        (Figures(retried=50), Figures(40), "hold", "retried more often"),
        (Figures(retried=200), Figures(40), "roll back", "retried more often"),
        (Figures(retried=200), Figures(200, retried=200), "hold", "retried more often"),
        (running_for(1), running_for(0.1), "roll back", "more slowly"),
        (running_for(1, calls=8), running_for(0.1, calls=800), "hold", "too few calls"),
        (running_for(0.05), running_for(0.001), "go on", "no worse"),
    ],
)
def test_verdicts(shim, celery, action, reason):
    found = verdict(shim, celery)
    assert found.action == action
    assert reason in found.reason


def test_a_task_that_is_only_ever_retried_on_shim_is_not_left_there_as_rare():
    assert verdict(Figures(retried=9), Figures(40), now=PLAN.longest_step).action == "roll back"


def test_at_the_last_step_celerys_last_figures_count():
    celery = Figures(500)
    task = TaskRollout(100, 0, celery_at_step=celery)
    assert judge(task, Seen(10, Figures(30, 10), celery), PLAN).action == "roll back"


def test_counts_that_lapse_begin_the_step_again():
    task = TaskRollout(50, 0, shim_at_step=Figures(900), celery_at_step=Figures(900))
    assert judge(task, Seen(10, Figures(20), Figures(20)), PLAN).action == "hold"
    assert task.shim == Figures()


@pytest.mark.parametrize(("calls", "is_rare"), [(0, True), (2, False)])
def test_a_task_is_rare_if_its_step_would_take_too_long(calls, is_rare):
    task = TaskRollout(50, 0)
    assert judge(task, Seen(60, Figures(calls), Figures(calls)), PLAN).action == "hold"
    assert task.is_rare == is_rare


@pytest.mark.parametrize(
    ("late", "on_celery", "last"),
    [
        ([10, 20, 30, 40], [0, 0, 0, 0], "shed"),
        ([10, 20, 30, 40], [10, 30, 50, 70], "hold"),
        ([900, 700, 500, 300], [0, 0, 0, 0], "go on"),
        ([100, 101, 102, 103], [0, 0, 0, 0], "hold"),
    ],
)
def test_only_a_backlog_that_grows_faster_than_celerys_is_a_rollback(late, on_celery, last):
    task = TaskRollout(50, 0)
    actions = [
        judge(task, Seen(10 + 3 * at, Figures(50), Figures(50), True, True, *waiting), PLAN).action
        for at, waiting in enumerate(zip(late, on_celery, strict=True))
    ]
    assert actions[-1] == last
    assert "shed" not in actions[:-1]


@pytest.mark.parametrize(("rises", "action"), [(3, "hold"), (6, "shed")])
def test_a_light_task_waits_a_while_for_the_heavy_one_of_its_queue_to_go(monkeypatch, rises, action):
    monkeypatch.setattr(drive.presence, "usual_queue", lambda app, name: "celery")
    tasks = {
        "light": TaskRollout(50, 0, shim=running_for(0.001), backlog=Backlog(rises=rises)),
        "heavy": TaskRollout(50, 0, shim=running_for(2), backlog=Backlog(rises=2)),
    }
    seen = dict.fromkeys(tasks, Seen(10, Figures(), Figures(), late_on_shim=40))
    verdicts = {"light": Verdict("shed", ""), "heavy": Verdict("hold", "")}
    drive._spare_bystanders(None, tasks, seen, verdicts)
    assert verdicts["light"].action == action


def test_a_short_absence_of_shims_workers_only_holds():
    task, seen = TaskRollout(50, 0), Seen(10, Figures(50), Figures(50), has_shim_worker=False)
    assert [judge(task, seen._replace(now=now), PLAN).action for now in (10, 13)] == ["hold", "roll back"]


@pytest.mark.parametrize(("case", "rollbacks"), [(Case(0.05, 0.05), 0), (Case(0.05, 0.2), 10)])
def test_simulated_rollouts(case, rollbacks):
    chance = random.Random(1)
    assert sum(simulate(case, chance, Plan())[0] for _ in range(10)) == rollbacks


@pytest.mark.parametrize("steps", ["", "50", "50,10,100", "0,100", "10,10,100", "1.5,100", "100,200"])
def test_bad_steps_are_refused(steps):
    with pytest.raises(ConfigError, match="as in 1,10,50,100"):
        Plan(parse_steps(steps))
