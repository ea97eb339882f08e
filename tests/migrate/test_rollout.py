"""Rollouts on real workers of both sides. The tests share them, and the last one kills shim's."""

import re

import httpx
import pytest

from shim.bridge.ops import routes
from shim.bridge.ops.rollout import figures, state
from shim.core.ops import tables
from tests.bridge.deployment import Site
from tests.bridge.trial import SMALL, Trial
from tests.contrib.web import BEARER, TOKEN, press
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def shared(tmp_path_factory, new_redis_url):
    with Site(tmp_path_factory.mktemp("rollout"), new_redis_url) as site:
        yield Trial(site)


@pytest.fixture(scope="module")
def console(shared):
    console = shared.site.console()
    console("import asyncio, shop.trial\nfrom shim.bridge.ops.overview import overview\nNone")
    return console


@pytest.fixture
def trial(shared):
    started = len(shared.site.processes)
    yield shared
    for process in shared.site.processes[started:]:
        process.kill()
    for table in (state.TABLE, state.RUNNING_TABLE):
        shared.run(tables.delete(table, *shared.run(tables.read(table))))
    for pattern in shared.run(routes.read()).patterns:
        shared.run(routes.remove(pattern))


def route_to_shim(trial, console, name):
    trial.run(routes.put(name, 100))
    wait_until(lambda: console(f"app.shim_bridge.routes.get().share({name!r}).percent") == 100)


def test_each_task_is_judged_by_itself_and_the_advice_and_replays_follow(trial, console):
    output, site = trial.judge_three(), trial.site
    assert re.search(r"Rolled back trial.broken: .* shim: (\d+) of \1 failed .* Celery: 0 of", output)

    advice = " ".join(console("overview(app).advice"))
    assert "`shim rollout trial.broken`" in advice
    assert "moves all" not in advice

    route_to_shim(trial, console, "trial.broken")
    ids = {"command", "sync", "async"}
    send = "app.tasks['trial.broken'].apply_async([-1], task_id=id, retries=2).id"
    console(f"[{send} for id in {ids}]")
    wait_until(lambda: ids <= {letter.id for letter in site.core().dead_letters_sync()})
    trial.run(routes.put("trial.broken", 0))
    assert "1 went to Celery" in site.shim("dead", "replay", "command")
    console("letters = {each.id: each for each in app.native.dead_letters_sync()}\nNone")
    assert console("app.native.replay_sync(letters['sync'])") == 1
    assert console("asyncio.run(app.native.replay(letters['async']))") == 1
    assert site.sides("replayed", 3) == ["celery"] * 3

    trial.run(routes.put("*", 0))
    assert trial.percent("trial.healthy") == 0


def test_one_command_drives_at_a_time_and_an_operators_route_ends_it(trial):
    first = trial.command("other.rare", "--steps", "7,100", "--hold", "0").wait_for("is at 7%")
    rivals = trial.command("other.rare"), trial.command("other.*")
    assert [rival.wait() for rival in rivals] == [1, 1]
    assert "Another command" in rivals[0].output()
    assert "already in the rollout of 'other.rare'" in rivals[1].output()
    first.wait_for("other.rare holds at 7%: too few calls to judge").kill()

    trial.edit("other.rare", lambda rollout: setattr(rollout, "driven_at", 0))
    trial.command("other.rare").wait_for("Resuming").wait_for("is at 7%").kill()
    trial.edit("other.rare", lambda rollout: setattr(rollout, "driven_at", 0))
    second = trial.command("other.rare", "--steps", "20,100").wait_for("Resuming").wait_for("is at 20%")
    assert trial.percent("other.rare") == 20
    assert "That ends the rollout" in trial.site.shim("route", "other.*", "30%")
    assert second.wait() == 3
    assert "an operator routed other.rare" in second.output()
    assert trial.percent("other.rare") == 30


def test_a_backlog_sends_back_the_task_that_caused_it(trial, console):
    # A task that has never run on shim may be the slow one, for all that a rollout knows.
    route_to_shim(trial, console, "other.rare")
    console("shop.trial.rare.delay(0).id")
    wait_until(lambda: trial.run(figures.on_shim()).get("other.rare", figures.Figures()).timed)
    trial.run(routes.remove("other.rare"))

    command = trial.command("other.*", "--steps", "50,100", "--min-calls", "5000", "--hold", "0")
    trial.load(20, "other.slow", "other.rare")
    trial.wait_without_holds("other.*", lambda: "is rolled back" in command.output(), backlog=True)
    assert "other.slow is rolled back from 50%: its backlog on shim grew" in command.output()
    wait_until(lambda: trial.rollout("other.*").returning_since is None)
    rollout = trial.rollout("other.*")
    assert rollout.returned
    assert (rollout.tasks["other.rare"].state, trial.percent("other.slow")) == ("moving", 0)


def test_workers_drive_what_the_dashboard_starts_and_roll_back_when_shim_has_no_worker(trial):
    dashboard = trial.site.spawn(
        "-m", "shim", "-A", "shop", "dashboard", "--port", 0, SHIM_DASHBOARD_TOKEN=TOKEN
    )
    load = trial.load(30, "trial.healthy")
    link = re.search(r"http\S+", dashboard.wait_for("is at").output())[0]
    with httpx.Client(
        base_url=link, headers=BEARER, follow_redirects=True, timeout=60, trust_env=False
    ) as web:

        def start(pattern, steps=SMALL[1]):
            fields = {"pattern": pattern, "steps": steps, "min_calls": "10", "hold": "0"}
            return press(web, "migration", "Start rollout", **fields).text

        assert "must rise" in start("other.rare", "50,10")
        assert "Started the rollout" in start("other.rare")
        assert "Stopped the rollout" in press(web, "migration", "Stop rollout").text
        assert trial.percent("other.rare") == 50

        start("trial.healthy")
        trial.wait_without_holds("trial.healthy", lambda: trial.percent("trial.healthy") == 100)
        load.kill()
        start("other.slow")
        trial.shim.kill()
        leases = "shim:{default}:workers"
        trial.site.redis.zadd(leases, dict.fromkeys(trial.site.redis.zrange(leases, 0, -1), 1))
        trial.wait_without_holds("other.slow", lambda: trial.percent("other.slow") == 0)
        assert "at 50%, no live shim worker serves it" in web.get("migration").text
