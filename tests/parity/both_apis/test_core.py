"""The core's behaviours, through the native API and through compat."""

import importlib
import sys
import time

import pytest

from shim import BrokerError, ConfigError, DuplicateTaskError, PayloadError, current_task
from tests.parity.both_apis.apis import Compat, Native, add, furnished
from tests.support.processes import ROOT, Process
from tests.support.servers import free_port
from tests.support.waiting import wait_until


@pytest.fixture(scope="module", params=[Native, Compat])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def api(kind, new_redis_url):
    url = new_redis_url()
    env = {"BOTH_APIS": kind.__name__, "BOTH_APIS_URL": url}
    with Process(
        "-m", "shim", "-A", "tests.parity.both_apis.apis:app", "worker", "-c", "1", cwd=ROOT, env=env
    ) as worker:
        api = furnished(kind(url))
        wait_until(api.core.workers_sync, message=worker.output)
        yield api


def test_a_result_comes_back(api):
    assert api.result(api.send(api.add, 1, 2)) == 3
    assert api.result(api.send_by_name("add", "a", "b")) == "ab"


def test_waiting_too_long_is_a_timeout(api):
    with pytest.raises(api.Timeout):
        api.result(api.send(api.add, 1, 2, delay=3600), timeout=0.05)


def test_a_delay_holds_a_job_back(api):
    start = time.time()
    assert api.result(api.send(api.now, delay=0.3)) >= start + 0.29


def test_retries_until_it_works(api):
    assert api.result(api.send(api.fails_until, 3)) == 3


def test_the_last_error_is_the_result_and_a_dead_letter(api):
    job = api.send(api.fails_until, 4)
    assert api.failure(job) == ("ValueError", "attempt 3")
    letter = wait_until(
        lambda: next((each for each in api.core.dead_letters_sync() if each.id == job.id), None)
    )
    assert letter.name == "fails_until"
    assert "attempt 3" in letter.reason


@pytest.mark.parametrize("name", ["who", "who_async"])
def test_current_task_reaches_whatever_a_task_calls(api, name):
    job = api.send(getattr(api, name))
    assert api.result(job) == [job.id, name, 1]
    assert current_task() is None


def test_lanes_run_in_order_and_no_priority_is_the_middle_one(api):
    api.core.pause_sync("default")
    jobs = {lane: api.send(api.now, priority=lane) for lane in ("low", None, "high", "default")}
    api.core.pause_sync("default", False)
    assert sorted(jobs, key=lambda lane: api.result(jobs[lane])) == ["high", None, "default", "low"]


def test_an_unknown_lane_is_refused_on_every_way_in(api):
    ways = [
        lambda: api.task(add, name="urgent", priority="urgent"),
        lambda: api.send(api.add, 1, 2, priority="urgent"),
        lambda: api.send_by_name("add", 1, 2, priority="urgent"),
    ]
    for way in ways:
        with pytest.raises(ConfigError, match=r"'urgent'\. The lanes are low, default, high"):
            way()


def test_what_cannot_be_encoded_is_a_payload_error(api):
    with pytest.raises(PayloadError):
        api.send(api.add, object(), 1)


def test_an_outage_is_a_broker_error_without_the_password(kind):
    api = furnished(kind(f"redis://:hunter2@127.0.0.1:{free_port()}/0"))
    with pytest.raises(BrokerError) as caught:
        api.send(api.add, 1, 2)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url", ["", "  ", "redis://:hunter2@127.0.0.1:port/0", "redis://127.0.0.1:1/zero", "nonsense"]
)
def test_a_bad_url_is_a_config_error_that_names_the_parameter(kind, url):
    with pytest.raises(ConfigError, match="url") as caught:
        kind(url).send_by_name("add", 1, 2)
    assert "hunter2" not in str(caught.value)


def closure(value):
    def made():
        return value

    return made


def repeated_def():
    def twice():
        pass

    first = twice

    def twice():
        pass

    return first, twice


@pytest.mark.parametrize(
    "pair",
    [(lambda: 1, lambda: 2), (closure(1), closure(2)), repeated_def()],
    ids=["lambdas", "closures", "def"],
)
def test_a_second_task_under_a_taken_name_raises(kind, pair):
    api = kind("memory://")
    api.task(pair[0])
    with pytest.raises(DuplicateTaskError, match=__name__):
        api.task(pair[1])


def test_an_app_factory_may_be_called_twice(kind):
    first, second = furnished(kind("memory://")), furnished(kind("memory://"))
    assert first.add is not second.add


def test_a_module_may_be_imported_again(kind, tmp_path, monkeypatch):
    (tmp_path / "imported_again.py").write_text("import sys\n\n@sys.api.task\ndef job():\n    return 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "api", kind("memory://"), raising=False)
    try:
        assert importlib.reload(importlib.import_module("imported_again")).job() == 1
    finally:
        del sys.modules["imported_again"]
