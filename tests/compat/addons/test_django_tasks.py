"""On Django 6 this tests `django.tasks`, and on earlier versions the django-tasks backport."""

import json

import pytest

SETTINGS = {"DJANGO_SETTINGS_MODULE": "tests.compat.addons.samples.mail.settings"}


def manage(site, *args):
    return site.start("-m", "django", "shim", *args)


@pytest.fixture(scope="module", params=[(), ("-P", "asyncio")], ids=["default", "asyncio"])
def site(deploy, request):
    site = deploy("mail.web", aliased=False, **SETTINGS)
    site.call("migrate")
    manage(site, "worker", "-c", "2", *request.param).wait_for("is ready")
    return site


@pytest.fixture(scope="module")
def idle(deploy):
    """A site with no worker of its own."""
    return deploy("mail.web", aliased=False, **SETTINGS)


def work(site, *flags):
    worker = manage(site, "worker", "--burst", "-c", "1", *flags)
    assert worker.wait() == 0, worker.output()
    return worker


def test_a_result_has_the_call_its_times_and_its_value_as_json(site):
    result = site.call("finished", site.call("enqueue", "add", [1], {"y": 2}, {"priority": 7}))
    assert (
        result["enqueued_at"] <= result["started_at"] == result["last_attempted_at"] <= result["finished_at"]
    )
    expected = {"status": "SUCCESSFUL", "value": [1, 2, 3], "args": [1], "kwargs": {"y": 2}, "errors": []}
    assert result.items() >= {**expected, "name": "add", "priority": 7, "attempts": 1}.items()


def test_a_worker_lists_the_tasks_of_installed_apps(site):
    assert "tests.compat.addons.samples.mail.tasks.discovered" in site.call("known_to_workers")


def test_an_async_task_uses_the_database_from_another_queue(site):
    assert site.call("round_trip_async") == {"types": 1}


def test_a_running_task_has_its_context_and_sends_each_signal_once_its_state_can_be_read(site):
    site.call("native", "pause", "default")
    result_id = site.call("enqueue", "wait", ["first"])
    site.call("native", "pause", "default", False)
    site.wait_for("holding first")
    running = site.call("look", result_id)
    assert (running["status"], running["attempts"], running["finished_at"]) == ("RUNNING", 1, None)
    site.call("release", "first")
    assert site.call("finished", result_id)["value"] == [result_id, 1]
    states = ["READY", "RUNNING", "SUCCESSFUL"]
    assert site.wait_for(f"signals {result_id}", 3) == [["ShimBackend", state, state] for state in states]


@pytest.mark.parametrize("name", ["bounce", "bounce_async"])
def test_a_failure_has_its_class_and_traceback(site, name):
    result = site.call("finished", site.call("enqueue", name))
    ((kind, traceback),) = result["errors"]
    assert (result["status"], kind) == ("FAILED", "Bounced")
    assert 'raise Bounced("no such mailbox")' in traceback


def test_a_value_that_is_not_json_fails_the_task(site):
    result = site.call("finished", site.call("enqueue", "return_a_set"))
    assert (result["status"], [kind for kind, _ in result["errors"]]) == ("FAILED", ["TypeError"])


def test_a_task_waits_for_run_after(site):
    result = site.call("finished", site.call("enqueue_later", 0.5))
    assert result["started_at"] >= result["run_after"]


def test_an_abort_fails_the_task(site):
    waiting, running = site.call("enqueue_later", 3600), site.call("enqueue", "wait_for_an_abort")
    site.wait_for("waiting for an abort")
    for result_id in (waiting, running):
        assert site.call("abort", result_id)
    for result_id in (waiting, running):
        assert [kind for kind, _ in site.call("finished", result_id)["errors"]] == ["JobAborted"]
    # Its body returns, which is no success.
    site.wait_for(f"signals {running}", where=lambda note: note[1] == "FAILED")
    assert sorted(note[1] for note in site.notes(f"signals {running}")) == ["FAILED", "READY", "RUNNING"]


def test_an_abort_just_after_a_task_has_succeeded_changes_nothing(site):
    result_id = site.call("enqueue", "succeed_and_linger")
    site.wait_for(f"lingering {result_id}")
    site.call("abort", result_id)
    assert site.call("native_result", result_id) == "done"
    assert site.call("look", result_id).items() >= {"status": "SUCCESSFUL", "errors": []}.items()
    assert len(site.notes(f"lingering {result_id}")) == 1


def test_tasks_run_by_priority_then_in_order(idle):
    for label, priority in enumerate([0, -100, 1, 100, 0, -1, 99]):
        idle.call("enqueue", "mark", [[priority, label]], {}, {"priority": priority})
    work(idle)
    assert idle.notes("order") == [[100, 3], [99, 6], [1, 2], [0, 0], [0, 4], [-1, 5], [-100, 1]]


def test_a_waiting_task_is_ready_until_it_is_purged(idle):
    result_id = idle.call("enqueue", "add", [1, 2], {}, {"queue_name": "bulk"})
    expected = {"status": "READY", "args": [1, 2], "queue_name": "bulk", "started_at": None, "attempts": 0}
    assert idle.call("look", result_id).items() >= expected.items()
    assert idle.call("error_of", "result_of_another_task", result_id).startswith("TaskResultMismatch")
    assert idle.call("native", "purge", "bulk") >= 1
    assert idle.call("error_of", "look", result_id).startswith("TaskResultDoesNotExist")


@pytest.mark.parametrize("label", ["short", "long" * 25_000], ids=["short", "long"])
def test_an_aborted_task_has_failed_before_any_worker_knows(idle, label):
    result_id = idle.call("enqueue", "mark", [label], {}, {"queue_name": "bulk"})
    assert idle.call("abort", result_id)
    result = idle.call("look", result_id)
    assert (result["status"], result["args"]) == ("FAILED", [label])
    assert [kind for kind, _ in result["errors"]] == ["JobAborted"]


def test_a_task_whose_process_dies_runs_again_but_not_for_ever(idle):
    once, always = idle.call("enqueue", "crash", [1]), idle.call("enqueue", "crash", [99])
    work(idle)
    assert idle.call("look", once).items() >= {"status": "SUCCESSFUL", "value": 2, "attempts": 2}.items()
    lost = idle.call("look", always)
    assert lost["status"] == "FAILED"
    assert "WorkerLost" in lost["errors"][0][1]


def test_a_replayed_task_keeps_its_earlier_errors(idle):
    result_id = idle.call("enqueue", "bounce")
    work(idle)
    idle.call("replay", result_id)
    assert idle.call("look", result_id)["status"] == "READY"
    work(idle)
    result = idle.call("look", result_id)
    assert (result["status"], result["attempts"], len(result["errors"])) == ("FAILED", 2, 2)


def test_a_job_can_name_nothing_but_a_task(idle):
    job_id = idle.call("native", "send", "tests.compat.addons.samples.mail.jobs.undecorated")
    worker = manage(idle, "worker", "-c", "1").wait_for("is not a task of this worker")
    worker.kill()
    assert not idle.notes("undecorated ran")
    assert idle.call("error_of", "look", job_id).startswith("TaskResultDoesNotExist")
    assert "could not import the task" in idle.call("error_of", "enqueue", "renamed")
    idle.call("native", "purge", "default")


def test_a_naive_run_after_is_in_the_projects_zone(idle):
    assert idle.call("seconds_until_a_naive_time", 3600) == pytest.approx(3600, abs=120)


@pytest.mark.parametrize("result_id", ["nothing", "", "a\tb"])
def test_an_unknown_id_does_not_exist(idle, result_id):
    assert idle.call("error_of", "look", result_id).startswith("TaskResultDoesNotExist")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs either a Redis URL"),
        ({"URL": "memory://", "APP": "os.path"}, "needs either a Redis URL"),
        ({"url": "memory://"}, "has no 'url'"),
        ({"URL": "memory://", "KEEP_RESULT": "soon"}, "KEEP_RESULT"),
        ({"APP": "nowhere.app"}, "cannot be imported"),
        ({"APP": "os.path"}, "must name a shim App or Celery"),
    ],
)
def test_bad_options_are_refused(idle, options, message):
    error = idle.call("error_of", "configure", options)
    assert error.startswith("ImproperlyConfigured")
    assert message in error


def test_keep_result_may_come_from_the_environment(idle):
    assert idle.call("kept_for", " 30 ") == 30


def test_shims_other_commands_run_through_manage_py(idle):
    idle.call("enqueue", "add", [1, 2], {}, {"queue_name": "bulk"})
    status = manage(idle, "status", "--json")
    status.wait()
    assert "bulk" in str(json.loads(status.output()))
    assert "is not shim" in manage(idle, "--backend", "other", "status").wait_for("CommandError").output()


def test_the_workers_of_a_celery_app_run_djangos_tasks_too(deploy):
    site = deploy(
        "mail.web", aliased=False, SAMPLE_APP="tests.compat.addons.samples.mail.celery.app", **SETTINGS
    )
    site.start("-m", "shim", "-A", "tests.compat.addons.samples.mail", "worker", "-c", "1")
    assert site.call("finished", site.call("enqueue", "add", [1, 2]))["value"] == [1, 2, 3]
