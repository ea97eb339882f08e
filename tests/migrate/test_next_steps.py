import pytest

from shim.bridge.ops.next_steps import Position, next_steps
from shim.bridge.ops.presence import Server
from shim.bridge.ops.routes import Routes

TASKS = ["a.one", "b.two"]
CELERY, BRIDGED, STANDALONE = (
    Server(mode, ["celery"], TASKS, mode) for mode in ("celery", "bridged", "standalone")
)


def table_of(routes, rolled_out=()):
    fields = {f"task\t{name}": "unswapped" for name in TASKS} | {
        f"rollout\t{name}": "id" for name in rolled_out
    }
    return Routes(fields | {f"route\t{pattern}": str(percent) for pattern, percent in routes.items()})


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
        ({}, [STANDALONE], {"left_on_celery": 3}, "which `shim drain` moves"),
        ({}, [STANDALONE], {}, "`pip uninstall celery`"),
        ({}, [STANDALONE], {"celery_version": None, "is_on_redis": False}, "point broker_url at Redis"),
        ({}, [STANDALONE], {"celery_version": None, "is_bridged": False}, "The move is done"),
    ],
)
def test_the_next_step(routes, workers, facts, expected):
    table = table_of(routes)
    position = Position(
        table,
        shares={name: table.share(name).percent for name in TASKS},
        unserved=[],
        shim=[worker for worker in workers if worker is not CELERY],
        celery=[worker for worker in workers if worker is CELERY],
        rollouts=[],
        now=0,
        **{"celery_version": "5.6.3", "is_bridged": True, "is_on_redis": True} | facts,
    )
    assert expected in next_steps(position)[-1]


def test_a_rollouts_routes_give_way_only_to_a_pattern_that_then_decides():
    table = table_of({"a.*": 0, "a.one": 100, "b.two": 100}, rolled_out=TASKS)
    after = table.changed(table.routing("*", 10))
    assert [after.share(name).percent for name in TASKS] == [100, 10]
    assert after.changed(after.routing("a.*", 0)).share("a.one").percent == 0
