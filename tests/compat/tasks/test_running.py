"""What a compat worker does that Celery's cannot: async tasks, dead letters, progress and native tasks."""

import asyncio
import concurrent.futures
import datetime

import pytest
from kombu.exceptions import DecodeError

from shim import DuplicateTaskError
from shim.compat.exceptions import WorkerLostError
from shim.core.model.effects import Envelope, Put
from shim.interop import gateway
from tests.compat.tasks.shop import WAIT, Shop
from tests.support.waiting import wait_until

DAY = datetime.date(2020, 1, 2)


@pytest.fixture(scope="module")
def app(new_queue_url):
    with Shop(new_queue_url()) as app, app.worker("-c", "1"):
        yield app


def test_an_async_body_runs_inside_the_base_class_and_is_retried(app):
    result = app.send_task("awaits", [1])
    assert result.get(timeout=WAIT)[0] == result.id
    assert app.notes(result.id) == ["enter", "body", "exit"] * 2


def test_arguments_are_freed_without_waiting_for_the_garbage_collector(app):
    app.send_task("keeps", [{"large": []}]).get(timeout=WAIT)
    assert app.send_task("counts_other_holders").get(timeout=WAIT) == 0


def test_async_tasks_of_a_process_share_one_loop(app):
    first, second = (app.send_task("awaits").get(timeout=WAIT) for _ in range(2))
    assert first[1:] == second[1:]


def test_a_soft_limit_is_raised_at_an_await(app):
    assert app.send_task("naps").get(timeout=WAIT) == "woken"


def test_a_cancelled_async_task_fails_and_its_worker_lives(app):
    with pytest.raises(concurrent.futures.CancelledError):
        app.send_task("cancels_itself").get(timeout=WAIT)


def test_an_async_task_applies_eagerly_and_a_direct_call_is_awaited(app):
    awaits = app.tasks["awaits"]
    assert awaits.apply([1], task_id="eager").get()[0] == "eager"
    assert asyncio.run(awaits())[0] is None


async def test_an_async_task_applies_eagerly_from_async_code(app):
    assert app.tasks["awaits"].apply(task_id="in-a-loop").get()[0] == "in-a-loop"


def test_a_failure_is_a_dead_letter_that_can_be_replayed(app):
    result = app.send_task("fails_once")
    letter = app.letter(result.id)
    assert letter.reason == "ValueError: first time"
    app.native.replay_sync(letter)
    wait_until(lambda: app.AsyncResult(result.id).result == "mended")


def test_an_expected_failure_is_no_dead_letter(app):
    result = app.send_task("fails_once", [True])
    assert isinstance(result.get(timeout=WAIT, propagate=False), KeyError)
    assert result.id not in [letter.id for letter in app.native.dead_letters_sync()]


def test_a_task_that_always_kills_its_process_is_given_up(app):
    result = app.send_task("poison")
    with pytest.raises(WorkerLostError, match="exitcode 3"):
        result.get(timeout=WAIT)
    assert "WorkerLostError" in app.letter(result.id).reason
    assert app.notes(result.id) == ["ran"] * 4


def test_a_crash_after_the_result_neither_repeats_the_task_nor_drops_its_chain(app):
    result = (app.signature("dies_in_its_hook") | app.signature("echo")).delay()
    assert result.get(timeout=WAIT) == "done"
    assert app.notes(result.parent.id) == app.notes(result.id) == ["ran"]


def test_update_state_feeds_the_cores_progress_until_the_job_ends(app):
    result = app.send_task("reports")
    feed = app.native.job(result.id).progress_sync()
    report = next(feed)
    assert (report.percent, report.message, report.data) == (25, "PROGRESS", {"current": 1, "total": 4})
    app.scratch.rpush(f"go:{result.id}", 1)
    assert list(feed) == []


@pytest.mark.parametrize(
    "payload", [b"", b"\xc1 not ours", b"\x96\x01\xb0application/json\xa5utf-8\xc4\x02{}\x80\x80"]
)
def test_an_unreadable_job_fails_and_the_worker_goes_on(app, payload):
    job_id = f"corrupt-{len(payload)}"
    gateway.emit(app, Put(Envelope(job_id, "echo", "celery", payload, kind="celery")))
    with pytest.raises(DecodeError):
        app.AsyncResult(job_id).get(timeout=WAIT)
    assert "DecodeError" in app.letter(job_id).reason
    assert app.send_task("echo", [1]).get(timeout=WAIT) == 1


def test_a_job_that_cannot_be_started_still_tells_its_waiter(app):
    with pytest.raises(ValueError, match="soon"):
        app.send_task("echo", time_limit="soon").get(timeout=WAIT)


def test_a_native_task_shares_the_apps_workers(app):
    assert app.native.tasks["rewritten"].enqueue_sync(DAY).result_sync(timeout=WAIT) == 2020


def test_a_celery_call_runs_the_native_task_that_took_its_name(app):
    workflow = app.signature("rewritten", [DAY], {"failures": 1}) | app.signature("echo")
    assert workflow.delay().get(timeout=WAIT) == 2020
    with pytest.raises(LookupError, match="not yet"):
        app.send_task("rewritten", [DAY, 2]).get(timeout=WAIT)


def test_one_name_cannot_belong_to_a_task_of_each_kind(app):
    with pytest.raises(DuplicateTaskError):
        app.task(print, name="rewritten", shared=False)
    with pytest.raises(DuplicateTaskError):
        app.native.task(print, name="echo")
