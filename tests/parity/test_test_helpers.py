"""Celery's pytest fixtures, in a project of a user's, run by a pytest of its own."""

import sys
from contextlib import nullcontext

import pytest
from celery.contrib.testing.manager import Manager, Sentinel
from celery.contrib.testing.mocks import ContextMock, TaskMessage, task_message_from_sig

from tests.parity.harness import SHIM, app, differs
from tests.support.processes import Process

CONFTEST = """
import pytest

pytest_plugins = ["celery.contrib.pytest"]

@pytest.fixture(scope="session")
def celery_config():
    return {"task_default_queue": "mine", "broker_transport_options": {"polling_interval": 0.01}}

@pytest.fixture(scope="session")
def celery_worker_parameters():
    return {"ping_task_timeout": 60, "shutdown_timeout": 60}

@pytest.fixture(scope="session")
def use_celery_app_trap():
    return True
"""
TESTS = """
import threading

import pytest
from celery import current_app, shared_task
from celery.contrib.testing.manager import Manager
from celery.contrib.testing.worker import start_worker

@shared_task
def add(x, y):
    return x + y

@pytest.mark.celery(task_always_eager=True)
def test_settings(celery_app):
    conf = celery_app.conf
    assert (conf.task_default_queue, conf.task_always_eager, conf.broker_url) == ("mine", True, "memory://")

def test_trap(celery_app):
    with pytest.raises(RuntimeError, match="depends on current_app"):
        current_app.conf

def test_current_app(celery_app, depends_on_current_app):
    assert current_app.conf is celery_app.conf

@pytest.mark.parametrize("factor", [2, 3])
def test_worker(celery_app, celery_worker, factor):
    @celery_app.task
    def scale(x):
        return x * factor, threading.current_thread() is threading.main_thread()

    celery_worker.reload()
    assert scale.delay(4).get(timeout=60, interval=0.01) == [4 * factor, False]
    assert (add.s(1, 2) | add.s(3)).delay().get(timeout=60, interval=0.01) == 6

def test_manager(celery_app):
    manager = Manager(celery_app)
    with start_worker(celery_app, pool="threads", perform_ping_check=False, shutdown_timeout=60):
        result = add.delay(1, 2)
        manager.assert_result_tasks_in_progress_or_completed([result])
        manager.join(result, timeout=60)
        assert result.result == 3

@pytest.mark.parametrize("x", [1, 2])
def test_session_worker(celery_session_app, celery_session_worker, x):
    result = celery_session_app.send_task(add.name, (x, 1))
    assert result.get(timeout=60, interval=0.01) == x + 1
"""


def test_a_project_that_uses_the_fixtures(tmp_path):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_project.py").write_text(TESTS)
    through_shim = ["-m", "shim", "exec", "--", sys.executable] if SHIM else []
    with Process(*through_shim, "-m", "pytest", "-q", "--strict-markers", cwd=tmp_path) as run:
        assert run.wait(110) == 0
        assert "8 passed" in run.output()


def test_the_manager_retries_a_condition():
    manager, answers = Manager(app), [False, "yes"]
    assert manager.wait_for(manager.true_or_raise, Sentinel, args=(answers.pop, 0)) == "yes"
    with pytest.raises(Sentinel):
        manager.wait_for(manager.true_or_raise, Sentinel, args=(bool,), max_retries=1)
    manager.ensure_not_for_a_while(lambda: manager.true_or_raise(bool), Sentinel, max_retries=1)
    with differs(celery=nullcontext(), shim=pytest.raises(AssertionError)):
        manager.ensure_not_for_a_while(bool, Sentinel)


def test_mocks():
    message = TaskMessage("add", id="i", args=(1,), eta="soon")
    assert message.headers == {"id": "i", "task": "add", "shadow": None, "eta": "soon"}
    assert message.body == '[[1], {}, {"callbacks": null, "errbacks": null, "chain": null}]'

    signature = app.signature("add", (1,), countdown=3600, link=[app.signature("next")])
    message = task_message_from_sig(app, signature)
    assert (message.headers["task"], message.payload[2]["callbacks"][0]["task"]) == ("add", "next")
    assert message.headers["eta"] > app.now().isoformat()

    with pytest.raises(KeyError), ContextMock() as entered:
        raise KeyError(entered)
