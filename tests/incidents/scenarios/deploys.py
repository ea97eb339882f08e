"""Starting, replacing and stopping workers, and their logs."""

import importlib
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from celery import chord, signals
from celery.exceptions import SoftTimeLimitExceeded, WorkerShutdown

from tests.incidents.harness import cases, echo, fails, held, naps, release, report
from tests.incidents.scenarios.processes import retries_then_fails
from tests.parity.harness import ON_CORE, SHIM, WAIT, app, notes, wait_for_control
from tests.support.waiting import wait_until


def load_a_model_slowly():
    signals.worker_process_init.connect(lambda **_: time.sleep(5), weak=False)


def fail_to_load_a_model():
    signals.worker_process_init.connect(lambda **_: 1 / 0, weak=False)


@report("celery/celery/issues/1715")
@cases("prepare", slow=load_a_model_slowly, raises=fail_to_load_a_model)
def test_a_childs_start_up_is_slow_or_fails(site, prepare):
    site.worker("--max-tasks-per-child", "1", prepare=prepare)
    assert [site.run(echo, n) for n in range(2)] == [0, 1]


def use_the_app_before_forking():
    @signals.celeryd_init.connect(weak=False)
    def look_around(instance, **_):
        instance.app.control.inspect(timeout=0.2).active()
        instance.app.send_task(echo.name, ("early",), task_id="sent-at-start-up").ready()


@report("celery/celery/issues/8874")
def test_the_main_process_inspects_and_sends_before_it_forks(site):
    site.worker("-c", "2", "--max-tasks-per-child", "1", prepare=use_the_app_before_forking)
    assert site.app.AsyncResult("sent-at-start-up").get(timeout=WAIT) == "early"
    assert [site.run(echo, n) for n in range(3)] == [0, 1, 2]


@report("celery/celery/issues/5388")
def test_every_child_fails_once_and_is_replaced(site):
    site.worker("--max-tasks-per-child", "1")
    results = [site.send(fails) for _ in range(6)]
    assert {type(result.get(timeout=WAIT, propagate=False)) for result in results} == {ValueError}


@report("celery/celery/issues/2700")
def test_sigterm_reaches_the_whole_process_group(site):
    worker = site.worker()
    result = site.send(held)
    notes(result.id, 1)
    worker.signal_group(signal.SIGTERM)
    worker.wait_for("Warm shutdown")
    release(result)
    assert result.get(timeout=WAIT) == "released"
    assert worker.wait(WAIT) == 0


@report("celery/celery/issues/2938")
def test_a_second_worker_starts_and_stops_under_the_same_name(site):
    site.worker("-n", "same@host", "-c", "2")
    result = site.send(held)
    notes(result.id, 1)
    second = site.worker("-n", "same@host")
    assert site.run(echo, 1) == 1
    second.signal(signal.SIGTERM)
    second.wait(WAIT)
    release(result)
    assert result.get(timeout=WAIT) == "released"
    assert notes(result.id) == ["started"]
    assert site.app.control.ping(["same@host"], timeout=WAIT)


def lose_the_log_reader():
    @signals.worker_ready.connect(weak=False)
    def break_the_pipe(**_):
        print("The pipe breaks.", file=sys.__stdout__, flush=True)
        read_end, write_end = os.pipe()
        os.close(read_end)
        os.dup2(write_end, 1)
        os.dup2(write_end, 2)


@report("celery/celery/pull/2291")
@cases("redirect", redirected=True, direct=False)
def test_whatever_read_the_workers_output_has_gone(site, redirect):
    site.settings["worker_redirect_stdouts"] = redirect
    env = {"PYTHONUNBUFFERED": ""}
    worker = site.worker(
        "--max-tasks-per-child", "1", prepare=lose_the_log_reader, env=env, ready="The pipe breaks."
    )
    assert [site.run(echo, n) for n in range(3)] == [0, 1, 2]
    result = site.send(held)
    notes(result.id, 1)
    worker.signal(signal.SIGTERM)
    time.sleep(1)
    release(result)
    assert result.get(timeout=WAIT) == "released"
    worker.wait(WAIT)


@report("celery/celery/issues/4580")
def test_the_log_file_is_rotated(site):
    log = site.folder / "worker.log"
    site.worker("--logfile", log, ready=None)
    first = site.send(echo, 1)
    wait_until(lambda: log.exists() and f"{first.id}] succeeded" in log.read_text(), WAIT)
    log.rename(log.with_suffix(".1"))
    second = site.send(echo, 2)
    wait_until(lambda: log.exists() and f"{second.id}] succeeded" in log.read_text(), WAIT)


@app.task
def locates_the_library():
    return sys.modules["shim" if ON_CORE else "celery"].__file__


def start_in_the_release():
    os.chdir(os.environ["RELEASE"])


@report("celery/celery/issues/2718")
def test_a_deploy_deletes_the_release_that_a_worker_runs_from(site):
    folder = site.folder / "release"
    for name in ("shim", "kombu", "billiard", *(() if SHIM else ("celery",))):
        shutil.copytree(Path(importlib.import_module(name).__file__).parent, folder / name)
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))
    env = {"RELEASE": str(folder), "PYTHONPATH": path, "PYTHONSAFEPATH": "1"}
    worker = site.worker("--max-tasks-per-child", "2", prepare=start_in_the_release, env=env)
    assert site.run(locates_the_library).startswith(str(folder))
    shutil.rmtree(folder)
    step = site.app.signature(echo.name)
    assert chord([step.clone((1,)), step.clone((2,))], step, app=site.app).delay().get(timeout=WAIT) == [1, 2]
    with pytest.raises(KeyError):
        site.run(retries_then_fails)
    worker.signal(signal.SIGTERM)
    assert worker.wait(WAIT) == 0


@app.task(bind=True)
def stops_its_worker(self, how):
    if how == "control":
        self.app.control.shutdown(destination=[self.request.hostname])
    elif how == "signal":
        os.kill(os.getppid(), signal.SIGTERM)
    return "last"


def exit_after_each_task():
    @signals.task_postrun.connect(weak=False)
    def leave(**_):
        raise WorkerShutdown


@report("mediacloud/backend/pull/671")
@cases(
    "pool_and_how",
    control=("prefork", "control"),
    signal=("prefork", "signal"),
    solo_control=("solo", "control"),
    solo_exit=("solo", "exit"),
)
def test_a_task_stops_its_own_worker(site, pool_and_how):
    pool, how = pool_and_how
    worker = site.worker("-P", pool, prepare=exit_after_each_task if how == "exit" else None)
    wait_for_control(site.app)
    assert site.run(stops_its_worker, how) == "last"
    assert worker.wait(WAIT) == 0


@report("treeverse/dvc/pull/7835")
def test_a_child_exits_after_each_step_of_a_chain(site):
    site.worker(prepare=exit_after_each_task)
    steps = site.app.signature(echo.name, (1,)) | site.app.signature(echo.name)
    assert steps.delay().get(timeout=WAIT) == 1


def patch_as_grequests_does():
    from gevent import monkey

    monkey.patch_all(thread=False, select=False)


def patch_everything():
    from gevent import monkey

    monkey.patch_all()


@app.task
def imports_a_library_that_patches(everything):
    (patch_everything if everything else patch_as_grequests_does)()


@report("spyoungtech/grequests/issues/55")
@cases("everything", partly=False, wholly=True)
@pytest.mark.parametrize("where", ["app", "task"])
def test_a_library_applies_gevents_patches_under_prefork(site, where, everything):
    prepare = patch_everything if everything else patch_as_grequests_does
    worker = site.worker("--max-tasks-per-child", "3", prepare=prepare if where == "app" else None)
    if where == "task":
        site.run(imports_a_library_that_patches, everything)
    assert [site.run(echo, n, time_limit=WAIT) for n in range(4)] == [0, 1, 2, 3]
    with pytest.raises(SoftTimeLimitExceeded):
        site.run(naps, WAIT, soft_time_limit=0.3)
    worker.signal(signal.SIGTERM)
    assert worker.wait(WAIT) == 0


@report("celery/celery/issues/4525")
def test_python_is_optimized_to_get_round_an_assertion(site):
    site.worker(env={"PYTHONOPTIMIZE": "2", "PYTHONPYCACHEPREFIX": str(site.folder)})
    with pytest.raises(KeyError):
        site.run(retries_then_fails)
