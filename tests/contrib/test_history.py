import asyncio
import re
import types

import msgpack

import shim
from shim import App
from shim.contrib.monitor.detail import detail
from shim.contrib.monitor.search import Filter, search
from shim.contrib.monitor.subject import Subject
from shim.core.model import outcome
from shim.core.model.delivery import decode
from shim.core.model.effects import Append
from shim.core.ops import history, queries, transitions
from shim.core.worker.attempt import Attempt
from shim.core.worker.history_writer import effects_of, entries_of
from tests.contrib import shop


def history_of(count, ending, name="quick", trace=""):
    written = []
    record = f"1000\t1\t0\t\t\t\tid\t{name}\tq\t300\tnative\t\t\t\n".encode()
    for _ in range(count):
        attempt = Attempt(types.SimpleNamespace(resources=None), decode(b"id", record), "worker", 1, 1.5)
        attempt.trace = trace
        written += entries_of(attempt, ending)
    return effects_of(written)


def test_the_pulse_and_the_totals_agree_with_what_ran(idle_native):
    reserve = idle_native.tasks["stock.reserve"]
    idle_native.enqueue_many_sync([reserve.call(0, "missing"), *map(reserve.call, range(450))])
    asyncio.run(idle_native.run(burst=True))

    now = int(idle_native.store.run(queries.now()))
    total = idle_native.metrics_sync()["stock.reserve"]
    assert (total.succeeded, total.retrying, total.failed) == (450, 1, 1)
    for step in (10, 600):
        pulse = idle_native.store.run(history.pulse(now - 7200, now, step)).values()
        assert sum(each.attempts for each in pulse) == 452
        assert sum(each.wait_ms for each in pulse) == total.wait_ms
    assert len(search(idle_native, Filter("succeeded")).rows) == 450


def test_the_embedded_engine_can_be_searched_too():
    app = shop.native_app("memory://")
    ended = app.send_sync("stock.reserve", 1, "missing")
    asyncio.run(app.run(burst=True))
    waiting = app.send_sync("stock.reserve", 2)
    assert [row.id for row in search(app, Filter(task="stock.*")).rows] == [ended.id, waiting.id]


def test_a_batch_costs_the_same_few_writes_whatever_its_size():
    assert len(history_of(200, outcome.finished())) <= 10


def test_a_burst_pushes_out_neither_a_quiet_days_jobs_nor_failures(redis_url):
    app = App(redis_url)
    first = history_of(1, outcome.finished(), "rare") + history_of(1, outcome.dead("No"), "bad")
    burst = history_of(200, outcome.finished())
    app.store.run(transitions.enqueue(first + burst * 3 * history.LARGE.batches_kept))
    assert [len(search(app, Filter(task=name)).rows) for name in ("rare", "bad")] == [1, 1]
    assert app.store.run(queries.feed(history.LARGE.name, "0"))[history.LARGE.batches_kept + 10 :] == []


def test_long_tracebacks_are_cut_and_spread_over_batches():
    effects = history_of(50, outcome.dead("No"), trace="\ud800" + "x" * 100_000 + "\ud800 the end")
    batches = [effect.entry for effect in effects if hasattr(effect, "entry")]
    entries = [entry for batch in batches for entry in history.read(batch)[1]]
    assert max(map(len, batches)) < 16_000
    assert len(entries) == 50 and entries[0].trace.endswith("the end")


def test_the_history_abridges_a_native_calls_arguments_if_they_are_long(idle_native):
    reserve, total = idle_native.tasks["stock.reserve"], idle_native.tasks["stock.total"]
    last = shim.gather(map(reserve.call, range(20))).then(total).then(reserve, "short").enqueue_sync()
    long = reserve.enqueue_sync(1, "x" * 3000 + "end")
    asyncio.run(idle_native.run(burst=True))
    shown = {row.id: row.arguments for row in search(idle_native, Filter("succeeded")).rows}
    assert shown[last.id] == "('short')"
    assert re.fullmatch(r"\(1, 'x+\.\.\.x+end'\)", shown[long.id]) and len(shown[long.id]) < 1100


def test_what_ran_within_one_millisecond_is_shown_in_its_order(idle):
    def ran(job_id, took, state="succeeded", attempt=1, parent="", **barriers):
        call = ["()", "{}", "z-first", parent, ""]
        return history.Entry(
            job_id, "quick", "q", state, attempt, 1.7e9, 1.7e9 + 0.001, took, call, **barriers
        )

    entries = [
        ran("z-first", 0.0007, "retrying"),
        ran("z-first", 0.0001, attempt=2, member_of="barrier"),
        ran("y-join", 0.0003, waits_on="barrier"),
        ran("x-body", 0.0002, parent="z-first"),
        ran("w-last", 0.0001, parent="x-body"),
    ]
    batch = Append(history.SMALL.name, msgpack.packb(["worker", entries]), 10, 60)
    idle.native.store.run(transitions.enqueue([batch]))
    first = detail(Subject(idle), "z-first")
    assert (first.job.state, [each.attempt for each in first.attempts]) == ("succeeded", [1, 2])
    for job_id in ("z-first", "w-last"):
        steps = detail(Subject(idle), job_id).workflow.steps
        assert [step.id for step in steps] == ["z-first", "y-join", "x-body", "w-last"]
