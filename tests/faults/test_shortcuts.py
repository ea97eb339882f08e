"""Each call of a script that has a shortcut is run with it and without it, from the same data and clock."""

import collections
import random
from unittest import mock

import hiredis
import pytest

from shim import App
from shim.core.model import outcome
from shim.core.model.effects import Envelope, Put, Result, SaveEnding, Write
from shim.core.model.rule import NO_RULE, Rate, Rule
from shim.core.ops import lines, transitions
from shim.core.redis import scripts
from tests.faults.machine import new_consumer

PASSED = "passed the shortcut"
COPY = """
redis.call('DEL', 'clock')
redis.call('RPUSH', 'clock', unpack(redis.call('TIME')))
redis.call('SELECT', 1)
redis.call('FLUSHDB')
redis.call('SELECT', 0)
for _, key in ipairs(redis.call('KEYS', '*')) do
  redis.call('EXPIRE', key, 3600, 'XX') -- No key may expire between the two runs.
  redis.call('COPY', key, key, 'DB', 1)
end
"""
CONTENTS = """
local readers = {
  string = {'GET'}, hash = {'HGETALL'}, set = {'SMEMBERS'}, list = {'LRANGE', 0, -1},
  zset = {'ZRANGE', 0, -1, 'WITHSCORES'},
}
local lines = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local kind = redis.call('TYPE', key).ok
  local reader, start = readers[kind] or {'XLEN'}, key .. (redis.call('TTL', key) > 0 and ' expires ' or ' ')
  local value = redis.call(reader[1], key, unpack(reader, 2))
  local values = type(value) == 'table' and value or {value}
  local step = (kind == 'hash' or kind == 'zset') and 2 or 1
  for at = 1, #values, step do lines[#lines + 1] = start .. table.concat(values, ' ', at, at + step - 1) end
end
table.sort(lines)
return lines
"""


def assemble(name, edit):
    files = {path: edit(text) if "shortcut" in path.name else text for path, text in scripts._files().items()}
    with mock.patch.object(scripts, "_files", lambda: files):
        source = scripts.load.__wrapped__(name).source
    assert source.count("try('TIME')") == 1
    return source.replace("try('TIME')", "redis.call('LRANGE', 'clock', 0, -1)")


class Twice:
    """Stands in for the `request` of its app's link."""

    def __init__(self, server):
        self.app, self.clients = App(server.url()), (client := server.client(0), server.client(1))
        self.request, self.app.store.link.request = self.app.store.link.request, self
        self.taken, self.passed = collections.Counter(), collections.Counter()
        edits = (lambda text: "", lambda text: f"{text}\nredis.call('SET', '{PASSED}', 1)")
        self.variants = {}
        for name in ("enqueue", "exchange"):
            shas = [client.script_load(assemble(name, edit)) for edit in edits]
            self.variants[scripts.load(name).sha.encode()] = name, *shas

    def __call__(self, packet):
        reader = hiredis.Reader()
        reader.feed(packet.data)
        _, *arguments = reader.gets()
        if not arguments or arguments[0] not in self.variants:
            return self.request(packet)
        (name, without, with_it), (ours, copy) = self.variants[arguments[0]], self.clients
        ours.eval(COPY, 0)
        expected = copy.evalsha(without, *arguments[1:]), copy.eval(CONTENTS, 0)
        reply = ours.evalsha(with_it, *arguments[1:])
        (self.passed if ours.delete(PASSED) else self.taken)[name] += 1
        assert (reply, ours.eval(CONTENTS, 0)) == expected
        return reply


@pytest.fixture
def twice(new_server):
    return Twice(new_server())


@pytest.mark.parametrize("rules", [{}, {"limited": Rule(1), "rated": Rule(rate=Rate(1, 3600))}])
@pytest.mark.parametrize("seed", range(2))
def test_a_shortcut_does_what_the_rest_of_its_script_would(twice, rules, seed):
    app, dice = twice.app, random.Random(seed)
    app.other_rules, run = (
        lambda: {"task": NO_RULE, "limited": NO_RULE, "rated": NO_RULE, **rules},
        app.store.run,
    )
    consumers = [
        new_consumer(app, "w", f"w/{n}", queues) for n, queues in enumerate([["a"], ["a"], ["b", "a"]])
    ]

    def rarely(usual, *others):
        return usual if dice.random() < 0.85 else dice.choice(others)

    def new_id():
        return f"j{dice.randrange(rarely(1000, 5))}"

    def send():
        job = Envelope(
            new_id(), dice.choices(["task", "limited", "rated"], [4, 1, 1])[0], rarely("a", "b"), b"call"
        )
        job.priority, job.line_key = rarely(0, -1, 1), "" if job.name == "task" else rarely("", "key")
        job.delay = rarely(None, 0.001, 3600)
        run(transitions.enqueue([Put(job)]))

    def work():
        consumer = rarely(*consumers)
        for attempt in consumer.running:
            if rarely(False, True):
                run(attempt.apply([SaveEnding(attempt.delivery.key, b"ending")]))
            stored = Write(f"result{dice.randrange(3)}", b'{"status": "ok"}', 3600, keep=("status", "ok"))
            effects = dice.choice([[], [stored], [Result(attempt.id, b"s", 3600)]])
            consumer.settle(attempt, rarely(outcome.finished(effects), outcome.retry(3600), outcome.dead("")))
        consumer.woken_by = rarely(None, None, "a")
        consumer.running = run(consumer.exchange(rarely(1, 0, 2)))

    def revoke():
        running = [attempt.id for attempt in consumers[0].running]
        run(transitions.revoke([dice.choice([new_id(), *running])], signal=dice.choice([None, 9])))

    def pause():
        run(transitions.pause(queue := dice.choice("aab"), True))
        work()
        run(transitions.pause(queue, False))

    def let_time_pass():
        run(transitions.make_due(twice.clients[0].zrange(f"{app.store.prefix}scheduled", 0, 0)))

    for step in dice.choices([send, work, revoke, pause, let_time_pass], [20, 24, 2, 2, 1], k=300):
        step()
    assert min(twice.taken["enqueue"], twice.taken["exchange"]) > 5, twice.taken
    assert min(twice.passed["enqueue"], twice.passed["exchange"]) > 5, twice.passed


def test_a_plain_job_takes_both_shortcuts_beside_limits_and_revokes_and_a_repeat_takes_neither(twice):
    app, run = twice.app, twice.app.store.run
    app.other_rules = lambda: {"limited": Rule(1)}
    consumer = new_consumer(app, "w", "w/1", ["default"])
    run(transitions.revoke(["another"]))
    app.send_sync("task")
    [attempt] = run(consumer.exchange(1))
    twice.taken.clear()
    twice.passed.clear()

    app.store.link.request = lambda packet: twice(packet) and twice(packet)
    job = app.send_sync("task")
    consumer.settle(attempt, outcome.finished([Result(attempt.id, b"s", 3600)]))
    assert [each.id for each in run(consumer.exchange(1))] == [job.id]
    assert twice.taken == twice.passed == {"enqueue": 1, "exchange": 1}


def test_a_job_whose_task_was_limited_as_it_waited_is_left_to_the_rest_of_the_script(twice):
    app, run = twice.app, twice.app.store.run
    consumer = new_consumer(app, "w", "w/1", ["default"])
    app.send_sync("task"), app.send_sync("limited")
    [attempt] = run(consumer.exchange(1))
    run(lines.publish("w", 3600, {"limited": Rule(1)}))
    consumer.settle(attempt, outcome.finished([]))
    run(consumer.exchange(1))
    assert (twice.taken["exchange"], twice.passed["exchange"]) == (0, 2)
