"""Applications that import nothing of shim's, and run Celery's commands through a program of their own."""

import json
import sys

import pytest

from tests.bridge.deployment import BRIDGED, STANDALONE, stop
from tests.support.waiting import wait_until

EXEC = ("-m", "shim", "exec", "--")
HOST = """
import click
from celery.bin.celery import celery
from shop.celery import app

app.user_options["worker"].add(click.Option(["--flavour"]))
del celery.commands["shell"]
celery.main()
"""
SEND = "from shop.billing import charge; charge.delay({!r})"


def under_exec(site, source, *args, **options):
    return site.run(*EXEC, sys.executable, "-c", source, *args, **options)


def test_exec_bridges_producers_their_children_and_celerys_own_worker(site):
    on_shim = site.worker("shim", queues="celery")
    site.shim("route", "shop.billing.*", "shim")
    (site.code / "parent.py").write_text(f"""
import multiprocessing, subprocess, sys
import shop

if __name__ == "__main__":
    subprocess.run([sys.executable, "-c", {SEND.format("child")!r}], check=True)
    spawned = multiprocessing.get_context("spawn").Process(target=exec, args=[{SEND.format("spawned")!r}])
    spawned.start()
    spawned.join()
""")
    site.run(*EXEC, sys.executable, "parent.py")
    assert site.sides("child") == site.sides("spawned") == ["shim"]

    stop(on_shim)  # It would take the next call from Celery's queue itself.
    site.python(SEND.format("forwarded"))
    assert site.redis.llen("celery") == 1
    site.spawn(*EXEC, "celery", "-A", "shop", "worker", "-P", "solo", "--without-mingle", SHOP_SIDE="celery")
    wait_until(lambda: site.waiting_on_shim() == 1)
    assert not site.books.exists("ran:forwarded")


def test_exec_keeps_a_sitecustomize_and_loads_nothing_before_gevent_can_patch(site, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = True")
    source = """
import sys
assert sys.customized and not {"shim", "celery"} & set(sys.modules)
import celery
assert not {"shim", "ssl", "redis"} & set(sys.modules)
import importlib.metadata, inspect
assert importlib.metadata.version("celery") == celery.__version__ and celery.__path__
assert "class Celery" in inspect.getsource(celery.Celery) and celery.Celery().shim_bridge
"""
    under_exec(site, source, PYTHONPATH=str(tmp_path))


def test_an_app_on_another_broker_stays_on_celery(site):
    source = """
from celery import Celery
folders = dict.fromkeys(["data_folder_in", "data_folder_out"], "mail")
app = Celery(broker="filesystem://", broker_transport_options=folders)
app.send_task("partner.task")
"""
    (site.code / "mail").mkdir()
    under_exec(site, source)
    assert len(list((site.code / "mail").iterdir())) == 1


@pytest.mark.parametrize(("outer", "inner"), [("1", ""), ("", "1")])
def test_the_mode_changes_only_with_another_exec(site, outer, inner):
    change = (*EXEC, "env", f"SHIM_BRIDGE={inner}", sys.executable)
    probe = ("-c", "import shop; print(type(shop.app).__module__)")
    assert "after `shim exec` had started" in site.run(*change, *probe, code=1, SHIM_BRIDGE=outer)
    home = site.run(*change, *EXEC, sys.executable, *probe, SHIM_BRIDGE=outer)
    assert home == ("celery.app.base\n" if inner else "shim.compat.app.base\n")


@pytest.mark.parametrize("mode", [BRIDGED, STANDALONE])
def test_a_host_that_embeds_celerys_group_has_shims_commands(site, mode):
    def host(*args, **options):
        return under_exec(site, HOST, *args, mode=mode, PYTHONPATH="", SHOP_SIDE=mode, **options)

    assert "Run one of shim's commands" in host("--help")
    site.python(SEND.format("left"))
    assert "Moved 1 messages" in host("shim", "drain")
    host("shim", "worker", "--burst", "-c", "1", "--flavour", "mint")
    assert site.sides("left") == [mode]
    assert "shop.billing.charge" in [
        task["name"] for task in json.loads(host("shim", "route", "--json"))["tasks"]
    ]
    assert "No task's name matches" in host("shim", "route", "typo", "shim", code=1)
    assert "No such command" in host("shim", "typo", code=2)
    if mode == BRIDGED:
        assert "--burst" not in host("worker", "--help")


def test_a_host_on_plain_celery_is_told_how_to_turn_shim_on(site):
    assert "SHIM_BRIDGE is not set" in site.python(
        HOST.replace("main()", "main(['shim', 'route'])"), code=1, SHIM_BRIDGE=""
    )


def test_shim_worker_makes_worker_main_start_shims_worker(site):
    source = "from shop import app; app.worker_main(['worker', '-c', '1', '-l', 'info'])"
    worker = site.spawn(*EXEC, sys.executable, "-c", source, SHIM_WORKER="1", SHOP_SIDE="shim")
    worker.wait_for(" ready.", timeout=120)
    site.shim("route", "*", "shim")
    under_exec(site, SEND.format("call"))
    assert site.sides("call") == ["shim"]
    stop(worker)


def test_worker_ready_shows_the_queues_of_a_bridged_worker(site):
    source = """
from celery.signals import worker_ready
from shop import app

@worker_ready.connect
def show(sender, **_):
    print(f"serving {[queue.name for queue in sender.task_consumer.queues]}")

app.start(["shim", "worker", "--burst", "-c", "1", "-Q", "reports"])
"""
    assert "serving ['reports']" in under_exec(site, source)


def test_exec_refuses_an_old_celery_in_one_message(site):
    (site.code / "celery-5.2.7.dist-info").mkdir()
    (site.code / "celery-5.2.7.dist-info/METADATA").write_text("Name: celery\nVersion: 5.2.7\n")
    (line,) = under_exec(site, "import shop", code=1).splitlines()
    assert line.startswith("shim: The bridge runs on Celery 5.3 to 5.7, and Celery 5.2.7 is installed.")
