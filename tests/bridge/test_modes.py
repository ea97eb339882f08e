"""A process is wholly bridged or wholly standalone."""

import py_compile

import pytest

from tests.bridge.deployment import STANDALONE

# Should the check ever miss, real Celery's default app must not reach for a broker on this machine.
WITH_CELERY = {"mode": STANDALONE, "PYTHONPATH": "", "CELERY_BROKER_URL": "memory://"}


def test_bridged_names_are_real_celerys(site):
    site.python("""
from unittest import mock
import celery.app.task, celery.exceptions, celery.result
import shim.compat as compat
from shim.compat import Celery, Task, chain, exceptions, shared_task, signals, states
from shim.compat.app import shared_task as also_shared_task
from shim.compat.app.base import Celery as AlsoCelery
from shim.compat.exceptions import Retry, SoftTimeLimitExceeded
from shim.compat.utils.log import get_task_logger

assert (Retry, SoftTimeLimitExceeded) == (celery.exceptions.Retry, celery.exceptions.SoftTimeLimitExceeded)
assert (Task, chain) == (celery.app.task.Task, celery.chain)
assert (exceptions, signals) == (celery.exceptions, celery.signals)
assert compat.result.AsyncResult is celery.result.AsyncResult and compat.app.task.Task is Task
assert celery.exceptions.__spec__.name == "celery.exceptions"
assert Celery is AlsoCelery and issubclass(Celery, celery.Celery) and shared_task is also_shared_task
with mock.patch("shim.compat.app.task.Task.delay") as delay:
    assert celery.app.task.Task.delay is delay

app = Celery(broker="memory://", task_always_eager=True)
@shared_task(name="double")
def double(x):
    return 2 * x
assert double.delay(2).get() == 4

import pickle
assert type(pickle.loads(pickle.dumps(app))) is Celery
try:
    import shim.compat.nothing
except ModuleNotFoundError:
    pass
else:
    raise AssertionError
""")


def test_a_module_is_swapped_by_any_import_of_compat(site):
    swapped = {
        "by_name": "from shim.compat import Task",
        "by_submodule": "from shim.compat.utils.log import get_task_logger",
        "by_submodule_again": "from shim.compat.utils.log import get_task_logger",
        "by_package": "from shim import compat as celery",
        "by_module": "import shim.compat.exceptions",
        "in_a_function": "def later():\n    from shim.compat import chain",
        "without_source": "from shim.compat import Task",
    }
    others = {
        "unswapped": "from celery import Task",
        "native": "import shim.bridge\nNOTE = 'from shim.compat import Task'",
    }
    for name, source in (swapped | others).items():
        (site.code / f"{name}.py").write_text(source)
    py_compile.compile(site.code / "without_source.py", site.code / "without_source.pyc")
    (site.code / "without_source.py").unlink()
    site.python(f"""
import {", ".join(swapped | others)}
from shim.bridge.patches.swapped import is_swapped
assert list(filter(is_swapped, {[*swapped, *others]})) == {[*swapped]}
""")


def test_a_call_that_an_exchange_gives_to_two_queues_is_left_to_the_broker(site):
    site.swap_all()
    site.shim("worker", "--burst", "-c", "1", "-Q", "celery,reports")
    site.python("""
from kombu import Exchange, Queue, binding
from shop import app
from shop.billing import charge

notices = Exchange("notices", "direct")
app.conf.task_queues = [
    Queue("celery", notices, "both"),
    Queue("reports", [binding(notices, "both"), binding(notices, "one")]),
]
for key in ("both", "one"):
    charge.apply_async([key], exchange="notices", routing_key=key, declare=app.conf.task_queues)
""")
    assert (site.redis.llen("celery"), site.redis.llen("reports"), site.waiting_on_shim()) == (1, 1, 1)


def test_attach_bridges_an_app_that_was_built_elsewhere_and_has_sent_already(site):
    site.swap("billing")
    with (site.code / "shop" / "__init__.py").open("a") as module:
        module.write(
            "app.send_task('shop.emails.welcome', ['before'])\nimport shim.bridge\nshim.bridge.attach(app)\n"
        )
    site.shim("worker", "--burst", "-c", "1")
    site.python("from shop.billing import charge; charge.delay('after')")
    assert site.waiting_on_shim() == 1
    assert "SHIM_BRIDGE is not set" in site.python("import shop", code=1, **WITH_CELERY)


@pytest.mark.parametrize(
    ("swapped", "command", "unswapped"),
    [
        ("celery", ["-m", "shim", "-A", "shop", "worker"], "shop.billing, shop.errands, shop.reports"),
        ("celery", ["-c", "from shop.billing import charge; charge.delay(1)"], "shop.billing"),
        (
            "celery",
            ["-c", "import shop; shop.app.finalize(); import shop.reports; shop.app.send_task('x')"],
            "shop.reports",
        ),
        ("billing", ["-m", "celery", "-A", "shop", "worker"], "shop.celery"),
        ("billing", ["-c", "from shop.billing import charge; charge.delay(1)"], "shop.celery"),
    ],
)
def test_a_half_swapped_process_stops_and_names_the_modules(site, swapped, command, unswapped):
    site.swap(swapped)
    output = site.run(*command, code=1, **WITH_CELERY, SHIM_ALIAS="0")
    real, _, compat = output.partition("half swapped.")[2].partition("and shim.compat by")
    assert unswapped in real
    assert f"shop.{swapped}" in compat
    assert "SHIM_BRIDGE=1" in compat
    assert "shim swap" in compat


def test_a_send_survives_an_import_during_the_check_for_a_half_swap(site):
    # A collection can hand over to another thread at any allocation. This callback stands for that thread.
    source = """
import gc, sys, types, shop
__import__("celery")
def another_import(*_):
    sys.modules[f"more{len(sys.modules)}"] = types.ModuleType("more")
shop.app.send_task("first")
for _ in range(5000):
    another_import()
gc.callbacks.append(another_import)
shop.app.send_task("second")
"""
    site.swap_all()
    site.python(source, mode=STANDALONE, PYTHONPATH="", SHIM_ALIAS="0")
    assert site.waiting_on_shim() == 2


def test_a_module_may_be_allowed_to_keep_real_celery(site):
    site.swap_all()
    (site.code / "partner.py").write_text("from celery import Celery\n")
    source = "import partner, shop.billing; shop.billing.charge.delay(1)"
    assert "used by partner" in site.python(source, code=1, **WITH_CELERY)
    site.python(source, SHIM_ALLOW_CELERY="other, partner", SHIM_URL=site.redis_url, **WITH_CELERY)
    assert site.waiting_on_shim() == 1


def test_the_bridge_says_when_celery_is_missing_or_the_switch_is_unclear(site):
    source = "from shim.compat import Celery"
    assert "`bridge` extra" in site.python(source, code=1, mode=STANDALONE, SHIM_BRIDGE=" True ")
    assert "SHIM_BRIDGE must be 1" in site.python(source, code=1, SHIM_BRIDGE="maybe")


def test_celerys_own_command_is_refused_for_a_swapped_project_without_the_bridge(site):
    site.swap_all()
    output = site.run("-m", "celery", "-A", "shop", "worker", code=1, **WITH_CELERY)
    assert "`shim` for the `celery` command" in output
