"""The sending side, results and workflows: threads, finalizers, leaks and reused ids."""

import gc
import os
import signal
import threading
import uuid
import weakref
from concurrent.futures import ThreadPoolExecutor

import flask
import pytest
from celery import Task, chord, group, signals

from tests.incidents.harness import cases, echo, held, naps, release, report, shared_worker
from tests.parity.harness import SHIM, WAIT, app, note, notes
from tests.support.processes import Process
from tests.support.waiting import wait_until


@report("celery/celery/issues/4480")
@shared_worker
def test_many_threads_send_and_wait_at_once():
    with ThreadPoolExecutor(20) as threads:
        assert list(threads.map(lambda n: echo.delay(n).get(timeout=WAIT), range(100))) == list(range(100))


@report("celery/celery/issues/6819")
def test_a_thread_for_each_request_leaks_no_connections(site):
    site.worker()
    site.run(echo, 0)
    before = len(site.redis.client_list())
    for n in range(40):
        thread = threading.Thread(target=site.run, args=(echo, n))
        thread.start()
        thread.join()
    gc.collect()
    assert len(site.redis.client_list()) < before + 10


@report("celery/celery/issues/5424")
def test_results_that_nobody_reads_leave_no_subscriptions_or_objects(site):
    def send(count):
        for n in range(count):
            assert not site.send(echo, n).ready()
        gc.collect()
        return len(gc.get_objects())

    before = send(20)
    assert send(500) < before + 250
    assert len(site.redis.pubsub_channels()) < 20


class Big:
    pass


_locals = []


@app.task(bind=True, max_retries=1)
def fails_with_a_local(self, how):
    gc.disable()
    big = Big()
    _locals.append(weakref.ref(big))
    if how == "retry":
        raise self.retry(exc=KeyError(), countdown=0)
    raise KeyError


@app.task
def counts_live_locals():
    return sum(local() is not None for local in _locals)


@report("celery/celery/issues/5249")
@pytest.mark.parametrize("how", ["raise", "retry"])
def test_a_failed_tasks_locals_are_freed_without_a_collection(site, how):
    site.worker()
    for _ in range(3):
        site.send(fails_with_a_local, how).get(timeout=WAIT, propagate=False)
    assert site.run(counts_live_locals) == 0


@app.task(bind=True)
def reports_from_a_thread(self):
    task_id = self.request.id
    with ThreadPoolExecutor(1) as thread:
        thread.submit(self.update_state, task_id, "PROGRESS", {"done": 1}).result()
        sent = thread.submit(echo.delay, "from the thread").result()
    return self.AsyncResult(task_id).state, sent.id


@report("celery/celery/issues/3067")
@shared_worker
def test_a_tasks_thread_reports_progress_and_sends():
    state, sent = reports_from_a_thread.delay().get(timeout=WAIT)
    assert state == "PROGRESS"
    assert app.AsyncResult(sent).get(timeout=WAIT) == "from the thread"


SCRIPT = """
import atexit, gc, signal, sys
if {alias}:
    from shim.compat import alias
    alias()
from tests.incidents.harness import WAIT, echo

sent = []
def send(*_):
    sent.append(echo.apply_async((1,), ignore_result=True))

class Cycle:
    def __init__(self):
        self.me = self
    __del__ = send

how = sys.argv[1]
if how == "atexit":
    atexit.register(lambda: print("got", echo.delay(1).get(timeout=WAIT)))
    sys.exit()
send()
if how == "signal":
    signal.signal(signal.SIGALRM, lambda *_: (send(), signal.setitimer(signal.ITIMER_REAL, 0.003)))
    signal.setitimer(signal.ITIMER_REAL, 0.003)
for n in range(150):
    if how == "finalizer":
        gc.set_threshold(n + 1, 1, 1000)
        Cycle()
    echo.apply_async((1,), ignore_result=True)
signal.signal(signal.SIGALRM, signal.SIG_IGN)
gc.collect()
assert len(sent) > 1
print("got", echo.delay(1).get(timeout=WAIT))
"""


@report("celery/celery/issues/10477")
@shared_worker
@pytest.mark.parametrize("how", ["atexit", "finalizer", "signal"])
def test_a_send_interrupts_another_or_comes_at_exit(how):
    with Process("-c", SCRIPT.format(alias=SHIM), how) as sender:
        assert sender.wait(WAIT) == 0, sender.output()
        assert "got 1" in sender.output()
        assert "Traceback" not in sender.output()


@app.task
def counts(key):
    return note(key, "ran")


@report("celery/celery/issues/4070")
@shared_worker
@cases("options", at_once={}, delayed={"countdown": 0.3})
def test_two_calls_with_one_id_both_run(options):
    key = uuid.uuid4().hex
    for _ in range(2):
        counts.apply_async((key,), task_id=key, **options)
    assert notes(key, 2) == ["ran", "ran"]


class Judged(Task):
    def after_return(self, status, retval, task_id, *_):
        self.update_state(task_id, "REJECTED_BY_BANK", {"code": retval})
        note(task_id, "judged")


@app.task(base=Judged)
def judged():
    return 51


def use_backend(site, backend):
    site.settings["result_backend"] = {
        "redis": site.server.url(),
        "database": f"db+sqlite:///{site.folder}/results.db",
        "files": f"file://{site.folder}",
    }[backend]


@report("mher/flower/issues/530")
@pytest.mark.parametrize("backend", ["redis", "database"])
def test_a_hook_replaces_a_success_with_its_own_state(site, backend):
    use_backend(site, backend)
    site.worker()
    result = site.send(judged)
    notes(result.id, 1)
    assert result.state == "REJECTED_BY_BANK"


@app.task(bind=True)
def echoes_and_notes(self, value):
    note(self.request.id, value)
    return value


@report("celery/celery/issues/6033")
@pytest.mark.parametrize("backend", ["redis", "database"])
def test_a_second_run_under_one_id_stores_its_result(site, backend):
    use_backend(site, backend)
    site.worker()
    task_id = uuid.uuid4().hex
    for value in ("monday", "tuesday"):
        site.send(echoes_and_notes, value, task_id=task_id)
    site.run(echo, "after both")
    assert site.app.AsyncResult(task_id).result == "tuesday"


@report("celery/celery/issues/587")
@shared_worker
def test_chords_that_overlap_get_their_own_results_in_order():
    sent = [chord([echo.s([n, m]) for m in range(30)], echo.s()).delay() for n in range(8)]
    assert [each.get(timeout=WAIT) for each in sent] == [[[n, m] for m in range(30)] for n in range(8)]


@report("celery/celery/pull/1122")
@shared_worker
def test_a_chord_whose_members_ignore_their_results():
    members = [echo.s(n).set(ignore_result=True) for n in range(2)]
    assert chord(members, echo.s()).delay().get(timeout=WAIT) == [0, 1]


@report("celery/celery/issues/4161")
@shared_worker
def test_a_chords_body_is_a_group_that_holds_a_chain():
    body = group(echo.s() | echo.s(), echo.s())
    assert chord([echo.s(1), echo.s(2)], body).delay().get(timeout=WAIT) == [[1, 2], [1, 2]]


@report("celery/celery/issues/4207")
def test_a_chord_takes_longer_than_results_are_kept(site):
    site.settings["result_expires"] = 2
    site.worker("-c", "2")
    key = uuid.uuid4().hex
    members = [site.app.signature(naps.name, (seconds,)) for seconds in (0, 4)]
    chord(members, site.app.signature(counts.name, (key,), immutable=True), app=site.app).delay()
    assert notes(key, 1) == ["ran"]


@app.task
def names_the_flask_app():
    return flask.current_app.name


def push_at_import():
    flask.Flask("shop").app_context().push()


def push_in_each_child():
    signals.worker_process_init.connect(lambda **_: push_at_import(), weak=False)


@report("inveniosoftware/flask-celeryext/issues/10")
@pytest.mark.parametrize("pool", ["prefork", "solo"])
@cases("prepare", at_import=push_at_import, in_child=push_in_each_child)
def test_a_flask_context_that_was_pushed_once_serves_every_task(site, pool, prepare):
    site.worker("-P", pool, prepare=prepare)
    assert [site.run(names_the_flask_app) for _ in range(2)] == ["shop", "shop"]


@report("celery/celery/issues/2741")
@shared_worker
def test_a_wait_goes_on_in_a_fork_of_a_process_that_has_waited():
    result = held.delay()
    assert echo.delay(1).get(timeout=WAIT) == 1
    if not (pid := os.fork()):
        try:
            signal.alarm(int(WAIT))
            note(f"fork-{result.id}", echo.delay(2).get(timeout=WAIT))
        finally:
            os._exit(0)
    os.waitpid(pid, 0)
    release(result)
    wait_until(result.ready, WAIT)
    assert (notes(f"fork-{result.id}"), result.get(timeout=WAIT)) == ([2], "released")
