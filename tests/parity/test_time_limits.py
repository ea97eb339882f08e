"""What a time limit ends, and what it leaves."""

import os
import signal
import subprocess
import time

import psutil
import pytest
from celery import Task
from celery.exceptions import TimeLimitExceeded

from tests.parity.harness import ON_CORE, WAIT, app, note, notes
from tests.support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("worker")


@app.task
def converts(folder):
    try:
        subprocess.run(["sh", "-c", "echo $$ > pid; exec sleep 600"], cwd=folder)
    finally:
        os.mkdir(f"{folder}/unlocked")


@app.task(bind=True)
def hangs_after_retry(self):
    if self.request.retries:
        return note(self.request.id, "retried")
    try:
        raise self.retry(countdown=0)
    finally:
        time.sleep(WAIT)


@app.task(bind=True)
def dies_after_replace(self):
    try:
        self.replace(stands_in.si(self.request.id))
    finally:
        os.kill(os.getpid(), signal.SIGKILL)


@app.task
def stands_in(key):
    note(key, "replaced")


class SlowHook(Task):
    def __call__(self, *args, **kwargs):
        return self.run(*args, **kwargs)

    def after_return(self, status, retval, task_id, args, kwargs, einfo):
        time.sleep(1.2)  # The limits pass meanwhile.
        note(task_id, status)


@app.task(base=SlowHook)
def ends_in_time(error=False):
    if error:
        raise KeyError


def test_a_hard_limit_runs_finally_and_ends_the_subprocess(tmp_path):
    result = converts.apply_async([str(tmp_path)], time_limit=1)
    retried = hangs_after_retry.apply_async(time_limit=1)
    with pytest.raises(TimeLimitExceeded):
        result.get(timeout=WAIT)
    wait_until((tmp_path / "unlocked").exists)
    wait_until(lambda: not psutil.pid_exists(int((tmp_path / "pid").read_text())))
    assert notes(retried.id, 1) == ["retried"]


def test_a_replacement_outlives_the_process_that_sent_it():
    assert notes(dies_after_replace.delay().id, 1) == ["replaced"]


@pytest.mark.skipif(not ON_CORE, reason="Celery's limits also cover hooks, as docs/differences.md says.")
def test_limits_end_with_the_body():
    results = [
        ends_in_time.apply_async([error], time_limit=1, soft_time_limit=0.9) for error in (False, True)
    ]
    assert [notes(result.id, 1) for result in results] == [["SUCCESS"], ["FAILURE"]]
    assert isinstance(results[1].get(timeout=WAIT, propagate=False), KeyError)
