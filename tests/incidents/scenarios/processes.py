"""What tasks do to their process: forks, subprocesses, signals, streams and descriptors."""

import asyncio
import concurrent.futures
import multiprocessing
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time

import billiard
import pytest
from celery import signals
from celery.exceptions import SoftTimeLimitExceeded

from tests.incidents.harness import cases, echo, naps, report, shared_worker
from tests.parity.harness import WAIT, app, note, notes


@app.task
def maps_in_processes(how):
    if how == "billiard":
        pool = billiard.Pool(1)
        try:
            return pool.apply(abs, (-3,))
        finally:
            pool.terminate()
    if how == "executor":
        with concurrent.futures.ProcessPoolExecutor(1) as executor:
            return executor.submit(abs, -3).result()
    with multiprocessing.get_context(how).Pool(1) as pool:
        return pool.apply(abs, (-3,))


@report("celery/celery/issues/1709")
@shared_worker
@pytest.mark.parametrize("how", ["billiard", "executor", "fork", "spawn"])
def test_a_task_uses_a_pool_of_processes(how):
    assert maps_in_processes.delay(how).get(timeout=WAIT) == 3


@app.task(bind=True)
def forks(self, ending):
    if not (pid := os.fork()):
        if ending == "send":
            echo.apply_async(("from the fork",), task_id=f"sent-{self.request.id}")
        os._exit(7) if ending != "exit" else sys.exit(7)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    note(self.request.id, "ran")
    return code


@report("celery/billiard/pull/187")
@shared_worker
@pytest.mark.parametrize("ending", ["send", "exit"])
def test_a_tasks_own_fork_sends_or_exits(ending):
    result = forks.delay(ending)
    assert result.get(timeout=WAIT) == 7
    if ending == "send":
        assert app.AsyncResult(f"sent-{result.id}").get(timeout=WAIT) == "from the fork"
    assert notes(result.id) == ["ran"]


@app.task
def signals_a_subprocess(number):
    with subprocess.Popen(["sleep", "5"]) as process:
        process.send_signal(number)
    return process.returncode


@report("jacobsvante/bgtunnel/pull/1")
@shared_worker
@cases("number", INT=2, TERM=15, HUP=1, USR1=10)
def test_a_subprocess_of_a_task_obeys_signals(number):
    assert signals_a_subprocess.delay(number).get(timeout=WAIT) == -number


@app.task
def draws():
    return random.random()


def seed():
    random.seed(1)


@report("binarymatt/pyres/pull/83")
def test_each_child_draws_other_random_numbers(site):
    site.worker("--max-tasks-per-child", "1", prepare=seed)
    assert len({site.run(draws) for _ in range(3)}) == 3


@app.task
def uses_stdout(how):
    {
        "fileno": lambda: subprocess.run(["true"], stdout=sys.stdout, check=True),
        "encoding": lambda: "text".encode(sys.stdout.encoding),
        "buffer": lambda: sys.stdout.buffer.write(b"bytes\n"),
        "bytes": lambda: sys.stdout.write(b"bytes\n"),
        "lines": lambda: sys.stdout.writelines(["one", "two"]),
        "isatty": sys.stdout.isatty,
        "assign": lambda: setattr(sys.stdout, "encoding", "utf-8"),
    }[how]()
    return "done"


@report("celery/celery/issues/928")
@shared_worker
@pytest.mark.parametrize("how", ["fileno", "encoding", "buffer", "bytes", "lines", "isatty", "assign"])
def test_a_library_treats_stdout_as_a_file(how):
    assert uses_stdout.delay(how).get(timeout=WAIT) == "done"


@app.task(soft_time_limit=5)
def prompts():
    try:
        return input()
    except EOFError:
        return "no input"


def keep_stdin_open():
    """supervisord and `docker run -i` give a program a pipe that never ends."""
    os.dup2(os.pipe()[0], 0)


@report("rq/rq/issues/2187")
def test_a_task_that_reads_stdin_does_not_hang(site):
    site.worker(prepare=keep_stdin_open)
    assert site.run(prompts) == "no input"


@app.task
def exits(catch):
    try:
        sys.exit("cannot go on")
    except SystemExit as error:
        if catch:
            return str(error)
        raise


@report("celery/billiard/pull/275")
@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_a_library_calls_sys_exit(site, pool):
    site.worker("-P", pool)
    assert site.run(exits, True) == "cannot go on"
    site.send(exits, False)
    assert site.run(echo, "alive") == "alive"


def open_many_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    return [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]


@report("celery/celery/issues/2373")
@pytest.mark.parametrize("pool", ["prefork", "solo", "threads"])
def test_descriptors_are_numbered_above_1024(site, pool):
    for descriptor in open_many_files():
        site.stack.callback(os.close, descriptor)
    worker = site.worker("-P", pool, prepare=open_many_files)
    assert site.run(naps, 0.3, time_limit=WAIT) == "rested"
    assert site.app.control.ping(timeout=WAIT, limit=1)
    worker.signal(signal.SIGTERM)
    assert worker.wait(WAIT) == 0


@app.task(time_limit=WAIT, soft_time_limit=WAIT - 1)
def sets_an_alarm():
    def ring(*_):
        raise InterruptedError

    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        time.sleep(WAIT)
    except InterruptedError:
        return "rang"
    finally:
        signal.signal(signal.SIGALRM, before)


@report("apache/superset/pull/10677")
@pytest.mark.parametrize("pool", ["prefork", "solo"])
def test_a_task_times_itself_with_sigalrm(site, pool):
    site.worker("-P", pool)
    assert site.run(sets_an_alarm) == "rang"


@app.task
def takes_over_signals(how):
    if how == "asyncio":  # A loop that closes leaves the default handlers, and no wake-up descriptor.
        loop = asyncio.new_event_loop()
        for number in (signal.SIGINT, signal.SIGCHLD):
            loop.add_signal_handler(number, print)
        loop.close()
    else:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)


@report("scrapy/scrapy/issues/3926")
@cases("pool_and_how", prefork=("prefork", "handlers"), solo=("solo", "asyncio"))
def test_a_worker_stops_after_a_task_replaced_its_signal_handlers(site, pool_and_how):
    worker = site.worker("-P", pool_and_how[0])
    site.run(takes_over_signals, pool_and_how[1])
    assert site.run(echo, 1) == 1
    worker.signal(signal.SIGTERM)
    assert worker.wait(WAIT) == 0


def ignore_children():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def reap_children():
    def reap():
        while True:
            try:
                os.wait()
            except ChildProcessError:
                time.sleep(0.05)

    signals.worker_ready.connect(lambda **_: threading.Thread(target=reap, daemon=True).start(), weak=False)


@report("apache/airflow/issues/70117")
@cases("prepare", ignored=ignore_children, reaped=reap_children)
def test_the_application_takes_its_childrens_exit_codes(site, prepare):
    site.worker("--max-tasks-per-child", "1", prepare=prepare)
    assert [site.run(echo, n) for n in range(3)] == [0, 1, 2]


@app.task
def leaves_a_loop_running():
    """Playwright's sync API does this."""
    asyncio._set_running_loop(asyncio.new_event_loop())


@report("celery/celery/issues/8262")
def test_a_task_leaves_an_event_loop_marked_as_running(site):
    worker = site.worker()
    site.run(leaves_a_loop_running)
    assert site.run(sends_until_stopped, 1) == "sent"
    worker.signal(signal.SIGTERM)
    assert worker.wait(WAIT) == 0
    assert "Traceback" not in worker.output()


@app.task(bind=True)
def sends_until_stopped(self, count):
    try:
        for _ in range(count):
            self.app.send_task("nobody.runs.this", queue="unserved", ignore_result=True, add_to_parent=False)
    except SoftTimeLimitExceeded:
        return "stopped"
    return "sent"


@report("celery/celery/issues/1762")
def test_a_soft_limit_lands_inside_a_send(site):
    site.worker()
    assert site.run(sends_until_stopped, 1) == "sent"
    for n in range(8):
        assert site.run(sends_until_stopped, 10**5, soft_time_limit=0.3, time_limit=10) == "stopped"
        assert site.run(echo, n) == n


@app.task
def deletes_its_directory():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)


@app.task(bind=True, max_retries=1)
def retries_then_fails(self):
    self.update_state(state="PROGRESS")
    raise self.retry(exc=KeyError("gone"), countdown=0)


@report("HEPData/hepdata/issues/319")
@pytest.mark.parametrize("pool", ["prefork", "solo"])
def test_a_task_deletes_the_current_directory(site, pool):
    site.worker("-P", pool)
    site.run(deletes_its_directory)
    with pytest.raises(KeyError):
        site.run(retries_then_fails)
    assert site.run(echo, 1) == 1


@app.task
def leaves_a_thread(how):
    if how == "thread":
        threading.Thread(target=time.sleep, args=(3600,)).start()
    else:
        concurrent.futures.ThreadPoolExecutor(1).submit(time.sleep, 3600)
    return os.getpid()


@report("celery/celery/issues/4321")
@pytest.mark.parametrize("how", ["thread", "executor"])
def test_a_child_with_a_lingering_thread_is_replaced(site, how):
    site.worker("--max-tasks-per-child", "1")
    assert site.run(leaves_a_thread, how) != site.run(leaves_a_thread, how)
