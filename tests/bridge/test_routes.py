import subprocess
import sys
import time

import pytest

from shim import App, ConfigError
from shim.bridge.ops import routes, set_route
from shim.compat import Celery
from shim.core.ops import tables
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until


@pytest.fixture
def run(redis_url):
    run = App(redis_url).store.run
    tasks = {
        "a.b.c": "unswapped",
        "a.b.d": "swapped",
        "a.x": "unswapped",
        "a.[1]": "unswapped",
        "typed": "native",
    }
    run(routes.offer(tasks, ["celery"]))
    return run


def test_without_an_operators_route_a_task_follows_its_module(run):
    table = run(routes.read())
    assert [table.share(name) for name in ("a.b.c", "a.b.d", "other")] == [
        (0, "default"),
        (100, "swapped"),
        (0, "unserved"),
    ]


def test_the_most_specific_pattern_wins_in_any_order(run):
    for pattern, percent in {"a.b.c": 1, "*": 4, "a.b.*": 2, "a.*": 3, "a.[1]": 5}.items():
        run(routes.put(pattern, percent))
    table = run(routes.read())
    assert [table.share(name).percent for name in ("a.b.c", "a.b.d", "a.x", "a.[1]")] == [1, 2, 3, 5]


def test_a_restarted_worker_does_not_undo_a_rollback(run):
    run(routes.put("*", 0))
    run(routes.offer({"a.b.d": "swapped"}, ["celery"]))
    assert run(routes.read()).share("a.b.d") == (0, "*")
    assert run(routes.read()).share("typed") == (100, "native")


def test_only_tasks_and_queues_that_shim_has_served_are_diverted(run):
    run(routes.put("*", 100))
    goes = run(routes.read()).goes_to_shim
    assert goes({"task": "a.x", "id": "1"}, "celery")
    assert not goes({"task": "a.x", "id": "1"}, "reports")
    assert not goes({"task": "someone.elses", "id": "1"}, "celery")


def test_a_percentage_follows_the_root_and_only_grows_when_raised(run):
    def diverted(percent, name="a.x", id=lambda root: root):
        run(routes.put("a.*", percent))
        goes = run(routes.read()).goes_to_shim
        return {
            root
            for root in map(str, range(5000))
            if goes({"task": name, "id": id(root), "root_id": root}, "celery")
        }

    assert 400 < len(diverted(10)) < 600
    assert diverted(10) == diverted(10, "a.b.c", lambda root: f"child of {root}")
    assert diverted(10) < diverted(50)


@pytest.mark.parametrize(
    ("typed", "percent"), [("shim", 100), (" Celery ", 0), ("10%", 10), ("0 %", 0), ("100%", 100)]
)
def test_targets_as_people_type_them(typed, percent):
    assert routes.percent_of(typed) == percent


@pytest.mark.parametrize("typed", ["10", "0.1", "101%", "-5%", "2.5%", "both", ""])
def test_an_unclear_target_is_refused(typed):
    with pytest.raises(ConfigError, match="whole percentage such as 10%"):
        routes.percent_of(typed)


def test_a_pattern_that_matches_nothing_is_refused_with_a_suggestion(run, redis_url):
    app = Celery(broker=redis_url, set_as_current=False)
    with pytest.raises(ConfigError, match=r"Did you mean 'a\.b\.c'"):
        set_route.apply(app, "a.b.cc", "celery")
    with pytest.raises(ConfigError, match="There is no route"):
        set_route.forget(app, "a.*")
    assert run(routes.read()).patterns == {}


def test_the_cache_keeps_its_table_through_an_outage_and_then_catches_up(tmp_path):
    with RedisServer(tmp_path) as server:
        store = App(server.url()).store
        store.run(routes.offer({"a": "swapped"}, ["celery"]))
        cache = routes.Cache(store)
        assert cache.get().share("a").percent == 100
        server.kill()
        stale_at = time.monotonic() + routes.CACHE_LIFE
        wait_until(lambda: time.monotonic() > stale_at)
        assert cache.get().share("a").percent == 100
        server.start()
        App(server.url()).store.run(routes.offer({"a": "unswapped"}, ["celery"]))
        wait_until(lambda: cache.get().share("a").percent == 0)


def test_a_copy_restores_what_redis_lost_but_not_what_an_operator_changed(run, redis_url):
    copy = routes.Copy(App(redis_url).store)
    run(routes.put("a.*", 100))
    copy.sync()
    run(routes.remove("a.*"))
    run(routes.put("a.b.*", 0))
    copy.sync()
    assert (copy.routes.patterns, copy.was_lost) == ({"a.b.*": 0}, False)

    run(tables.delete("routes", *copy.routes.fields))
    run(routes.offer({"a.b.d": "swapped"}, ["other"]))  # A new worker gets there first.
    copy.sync()
    table = run(routes.read())
    assert (table.share("a.b.d"), table.share("typed").percent) == ((0, "a.b.*"), 100)
    assert table.queues == {"celery", "other"}


def test_what_operators_use_needs_no_celery():
    source = "import sys, shim.cli.route, shim.cli.drain; assert 'celery' not in sys.modules"
    subprocess.run([sys.executable, "-c", source], check=True)
