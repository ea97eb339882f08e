from importlib import metadata

import pytest

from shim.bridge.ops.next_steps import Position, installed_celery, next_steps
from shim.bridge.ops.presence import Server
from shim.bridge.ops.rollout.state import Plan, Rollout, TaskRollout
from shim.bridge.ops.routes import Routes
from shim.launch import ALIAS_PATH

TASKS = ["a.one", "b.two"]
CELERY, BRIDGED, STANDALONE = (
    Server(mode, ["celery"], TASKS, mode) for mode in ("celery", "bridged", "standalone")
)


def table_of(routes, rolled_out=()):
    fields = {f"task\t{name}": "unswapped" for name in TASKS} | {
        f"rollout\t{name}": "id" for name in rolled_out
    }
    return Routes(fields | {f"route\t{pattern}": str(percent) for pattern, percent in routes.items()})


def advice(table, workers, **facts):
    usual = {"unserved": [], "rollouts": [], "celery_version": "5.6.3", "is_bridged": True}
    position = Position(
        table,
        shares={name: table.share(name).percent for name in TASKS},
        shim=[worker for worker in workers if worker is not CELERY],
        celery=[worker for worker in workers if worker is CELERY],
        now=0,
        **usual | {"is_on_redis": True} | facts,
    )
    return next_steps(position)


@pytest.mark.parametrize(
    ("routes", "workers", "facts", "expected"),
    [
        ({}, [], {"celery_version": "5.2.7", "is_bridged": False}, "Upgrade it"),
        ({}, [], {"is_bridged": False}, "`shim parity -- pytest`. Then swap"),
        ({}, [], {}, "restart them with SHIM_BRIDGE=1"),
        ({}, [CELERY], {}, "Hold swapped tasks"),
        ({}, [CELERY, BRIDGED], {"refusal": "Set appendonly"}, "Set appendonly"),
        (
            {},
            [CELERY, BRIDGED],
            {},
            "`shim rollout '*'` moves them step by step. `shim route '*' shim` moves all.",
        ),
        ({"*": 100, "a.*": 0}, [CELERY, BRIDGED], {}, "send 'a.*' and '*' to shim"),
        ({"*": 100}, [CELERY], {}, "No shim worker is running"),
        ({"*": 100}, [CELERY, BRIDGED], {}, "Celery's workers may stop"),
        ({"*": 100}, [BRIDGED], {}, "start workers without SHIM_BRIDGE"),
        ({"*": 100}, [BRIDGED, STANDALONE], {}, "The last bridged worker may go"),
        ({}, [STANDALONE], {"left_on_celery": 3}, "3. `shim drain` moves them"),
        ({}, [STANDALONE], {}, "`pip uninstall celery`"),
        ({}, [STANDALONE], {"celery_version": None, "is_on_redis": False}, "point broker_url at Redis"),
        ({}, [STANDALONE], {"celery_version": None, "is_bridged": False}, "The move is done"),
    ],
)
def test_the_next_step(routes, workers, facts, expected):
    assert expected in advice(table_of(routes), workers, **facts)[-1]


def test_a_task_without_a_worker_is_named_to_the_end():
    assert "No live shim worker serves b.two" in advice(table_of({}), [STANDALONE], unserved=["b.two"])[0]


@pytest.mark.parametrize(("rolled_out", "is_rare"), [(["a.one"], True), ([], False)])
def test_a_task_is_called_rare_only_until_an_operator_routes_it(rolled_out, is_rare):
    rollout = Rollout("a.*", "id", Plan(), {"a.one": TaskRollout(50, 0, "too rare")})
    steps = advice(table_of({"a.one": 50}, rolled_out), [CELERY, BRIDGED], rollouts=[rollout])
    assert ("Too rare to judge: a.one" in " ".join(steps)) == is_rare


def test_the_alias_is_not_taken_for_an_installed_celery(monkeypatch):
    real = metadata.version("celery")
    monkeypatch.syspath_prepend(ALIAS_PATH)
    assert installed_celery() == real
    with monkeypatch.context() as uninstalled:
        uninstalled.setattr("sys.path", [str(ALIAS_PATH)])
        found = installed_celery()
    assert found is None


def test_a_rollouts_routes_give_way_only_to_a_pattern_that_then_decides():
    table = table_of({"a.*": 0, "a.one": 100, "b.two": 100}, rolled_out=TASKS)
    after = table.changed(table.routing("*", 10))
    assert [after.share(name).percent for name in TASKS] == [100, 10]
    assert after.changed(after.routing("a.*", 0)).share("a.one").percent == 0
