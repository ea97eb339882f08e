"""A state machine over the scripts. Any call may be sent twice, and Redis may lose its recent writes."""

import collections
import itertools
import types

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from shim import App
from shim.core.model import outcome
from shim.core.model.delivery import Fate, decode
from shim.core.model.effects import (
    Add,
    Arrive,
    Close,
    Envelope,
    Idempotency,
    Open,
    Put,
    Result,
    SaveEnding,
    Share,
)
from shim.core.model.rule import NO_RULE, Rate, Rule
from shim.core.ops import dead_letters, leases, lines, tables, transitions
from shim.core.worker.consumer import Consumer

DAY = 86400
SERVED = (["a"], ["a", "b"], ["b", "a"])

ids = st.sampled_from("wxyz")
queues = st.sampled_from("ab")
slots = st.integers(0, len(SERVED) - 1)
picks = st.integers(0, 99)
line_keys = st.sampled_from(["", "k", "l"])

ORDERED = Rule(is_keyed=True, is_ordered=True)
RULES = [
    NO_RULE,
    Rule(1),
    Rule(rate=Rate(1, DAY)),
    Rule(2, is_keyed=True),
    Rule(1, total_concurrency=1, is_keyed=True),
    Rule(total_rate=Rate(1, DAY), is_keyed=True),
    Rule(worker_rate=Rate(1, DAY)),
    ORDERED,
]


def new_consumer(app, worker, name, queues):
    consumer = Consumer(types.SimpleNamespace(app=app, resources=None), worker, name, queues, DAY)
    consumer.running = []
    return consumer


def recover(worker, consumer):
    return leases.recover(worker, consumer, Fate.LOST)


class Scripts(RuleBasedStateMachine):
    """Each job's payload is a token. Its start and end are counted in Redis, to roll back with it.

    The rule of `task` changes at any moment. `ordered` keeps its own, and its tokens rise in the order sent.
    """

    def __init__(self, server):
        super().__init__()
        self.client = server.client()
        self.client.flushdb()
        self.app = App(server.url())
        self.app.other_rules = lambda: {"ordered": ORDERED}
        self.has_failed_over, self.revoked = False, set()
        self.run, self.prefix = self.app.store.run, self.app.store.prefix
        self.tokens = map(str, itertools.count())
        self.consumers = [self._consumer(slot) for slot in range(len(SERVED))]
        self.snapshot, self.twice = None, False
        # A worker lines up or defers an attempt before it records an ending, never after.
        self.past_their_body = []
        request = self.app.store.link.request
        self.app.store.link.request = lambda packet: [request(packet) for _ in range(1 + self.twice)][-1]

    def _consumer(self, slot):
        return new_consumer(self.app, f"worker{slot}", f"consumer{next(self.tokens)}", SERVED[slot])

    def _job(self, job_id, queue, name="task", **options):
        token = next(self.tokens)
        return [Put(Envelope(job_id, name, queue, token.encode(), **options)), Add("open", token, 1, DAY)]

    def _ending(self, delivery):
        effects = [Add("open", delivery.payload.decode(), -1, DAY), Result(delivery.id, b"s", DAY)]
        return effects + ([Arrive(*delivery.member_of, b"value")] if delivery.member_of else [])

    def _pick(self, pick):
        running = [(consumer, attempt) for consumer in self.consumers for attempt in consumer.running]
        return running[pick % len(running)]

    def _end(self, consumer, attempt, ended):
        consumer.running.remove(attempt)
        consumer.settle(attempt, ended)

    def _finished(self, delivery, *follow_ups):
        closing = [Close(delivery.waits_on)] if delivery.waits_on else []
        return outcome.finished([*self._ending(delivery), *follow_ups, *closing])

    def _live(self):
        return {key: decode(key, record) for key, record in self.client.hgetall(f"{self.prefix}jobs").items()}

    def is_running(self):
        return any(consumer.running for consumer in self.consumers)

    @rule(twice=st.booleans())
    def lose_replies(self, twice):
        self.twice = twice

    @rule(job_id=ids, queue=queues, priority=st.integers(-1, 1), delay=st.sampled_from([None, None, DAY]))
    def enqueue(self, job_id, queue, priority, delay):
        self.run(transitions.enqueue(self._job(job_id, queue, priority=priority, delay=delay)))

    @rule(job_id=ids, queue=queues, priority=st.integers(-1, 1), key=line_keys, count=st.integers(1, 3))
    def enqueue_with_key(self, job_id, queue, priority, key, count):
        for _ in range(count):
            self.run(transitions.enqueue(self._job(job_id, queue, priority=priority, line_key=key)))

    @rule(jobs=st.lists(st.tuples(queues, st.integers(-1, 1), st.sampled_from("kl"), picks), max_size=4))
    def enqueue_in_order(self, jobs):
        for queue, priority, key, pick in jobs:
            options = {"priority": priority, "line_key": key, "delay": DAY if pick > 90 else None}
            job = self._job(f"o{next(self.tokens)}", queue, "ordered", is_ordered=True, **options)
            self.run(transitions.enqueue(job))

    @rule(queue=queues, key=line_keys, how=st.sampled_from(["debounce", "join", "once"]), wait=st.booleans())
    def enqueue_shared(self, queue, key, how, wait):
        before = collections.Counter(job.payload.decode() for job in self._live().values())
        digest, job_id = f"{how}{key}".encode().hex(), f"s{next(self.tokens)}"
        share = None if how == "once" else Share(how, digest, DAY * wait)
        put, _ = self._job(job_id, queue, line_key=key, share=share)
        joins = {}
        effects = Idempotency(digest, DAY).protect([job_id], [put]) if how == "once" else [put]
        self.run(transitions.enqueue(effects, joins))

        after = self._live().values()
        newest = [job.id for job in after if job.payload == put.envelope.payload]
        assert newest == ([job_id] if not joins else joins[job_id] if how == "debounce" else [])
        change = collections.Counter(job.payload.decode() for job in after)
        change.subtract(before)
        assert sum(change.values()) == (not joins)
        self.run(
            transitions.enqueue([Add("open", token, count, DAY) for token, count in change.items() if count])
        )

    @rule(slot=slots, chosen=st.sampled_from(RULES))
    def publish(self, slot, chosen):
        self.run(lines.publish(f"worker{slot}", DAY, {"task": chosen, "ordered": ORDERED}))

    @rule(job_id=ids, queue=queues)
    def enqueue_unique(self, job_id, queue):
        effects = self._job(job_id, queue, mode="unique")
        self.run(transitions.enqueue(effects[:1] if job_id.encode() in self._live() else effects))

    @rule(last=ids, members=st.lists(st.tuples(ids, queues), max_size=3), staged=st.booleans())
    def enqueue_workflow(self, last, members, staged):
        self.run(transitions.enqueue(self._workflow(last, members, staged)))

    def _workflow(self, last, members, staged):
        barrier = f"barrier{next(self.tokens)}"
        effects = [Open(barrier, len(members)), *self._job(last, "a", waits_on=barrier)]
        effects += [Add("padding", "padding", 1, DAY)] * (transitions.BATCH * staged)
        for slot, (job_id, queue) in enumerate(members):
            effects += self._job(job_id, queue, member_of=(barrier, str(slot)))
        return effects

    @rule(slot=slots, free=st.integers(0, 3))
    def exchange(self, slot, free):
        consumer = self.consumers[slot]
        claimed = self.run(consumer.exchange(free))
        consumer.running += claimed
        for attempt in claimed:
            job = attempt.delivery
            if job.name == "ordered" and job.fate.may_run and not attempt.must_line_up:
                self._check_order(job)

    def _check_order(self, job):
        if self.has_failed_over or job.id in self.revoked:
            return
        waiting = [
            each
            for each in self._live().values()
            if (each.name, each.line_key) == (job.name, job.line_key) and each.id not in self.revoked
        ]
        assert job.id == min(waiting, key=lambda each: int(each.id[1:])).id

    @precondition(is_running)
    @rule(
        pick=picks,
        how=st.sampled_from(["finish", "bury", "retry", "requeue", "defer", "lose", "follow", "fan"]),
    )
    def end(self, pick, how):
        consumer, attempt = self._pick(pick)
        if how == "defer" and attempt in self.past_their_body:
            return
        job = attempt.delivery
        if attempt.must_line_up and job.fate.may_run and attempt not in self.past_their_body:
            return self._end(consumer, attempt, outcome.line_up(job.line_key or "kl"[pick % 2]))
        endings = {
            "finish": lambda: self._finished(job),
            "bury": lambda: outcome.dead("reason", self._ending(job)),
            "retry": lambda: outcome.retry(DAY),
            "requeue": outcome.requeue,
            "defer": lambda: outcome.defer(DAY),
            "lose": lambda: outcome.interrupted(Fate.TIMEOUT, "1"),
            "follow": lambda: self._finished(
                job, *self._job(job.id, job.queue, job.name, line_key=job.line_key)
            ),
            "fan": lambda: self._finished(job, *self._workflow("w", [("x", "a"), ("y", "b")], True)),
        }
        self._end(consumer, attempt, endings[how]())

    @precondition(is_running)
    @rule(pick=picks)
    def record(self, pick):
        consumer, attempt = self._pick(pick)
        self.past_their_body.append(attempt)
        if not self.run(attempt.apply([SaveEnding(attempt.delivery.key, b"ending")])):
            self._end(consumer, attempt, outcome.dropped(attempt.turn))

    @rule(job_id=ids, signal=st.sampled_from([None, 9]), pick=picks)
    def revoke(self, job_id, signal, pick):
        if ordered := sorted(job.id for job in self._live().values() if job.name == "ordered" and pick % 2):
            job_id = ordered[pick % len(ordered)]
        self.revoked.add(job_id)
        self.run(transitions.revoke([job_id], signal=signal, announce=lambda id: Result(id, b"a", DAY)))

    @rule(queue=queues)
    def purge(self, queue):
        before, count = self._live(), self.run(transitions.purge([queue]))
        gone = [job for key, job in before.items() if key not in self._live()]
        assert len(gone) == count
        # One that has a failure path to run stays, under another key.
        ended = {job.payload for job in gone} - {job.payload for job in self._live().values()}
        self.run(transitions.enqueue([Add("open", token.decode(), -1, DAY) for token in ended]))

    @rule(queue=queues, paused=st.booleans())
    def pause(self, queue, paused):
        self.run(transitions.pause(queue, paused))

    @rule(replay=st.booleans())
    def replay_or_discard(self, replay):
        letters = self.run(dead_letters.letters())
        # A replay keeps its id, and goes to the back.
        replay = replay and all(letter.delivery.name != "ordered" for letter in letters)
        assert self.run((dead_letters.replay if replay else dead_letters.discard)(letters)) == len(letters)
        tokens = [letter.delivery.payload.decode() for letter in letters if replay]
        self.run(transitions.enqueue([Add("open", token, 1, DAY) for token in tokens]))

    @rule(slot=slots, wakes=st.booleans())
    def lose_worker(self, slot, wakes):
        self.run(recover(f"worker{slot}", None))
        if not wakes:
            self.consumers[slot] = self._consumer(slot)

    @rule()
    def let_a_day_pass(self):
        self.run(transitions.make_due(self.client.zrange(f"{self.prefix}scheduled", 0, -1)))
        if logs := self.client.keys("*:starts:*"):
            self.client.delete(*logs)
            for timer in self.client.zrange(f"{self.prefix}timers", 0, -1):
                self.client.zadd(f"{self.prefix}timers", {timer: 0})

    @rule()
    def save(self):
        # A return to before the first join is a flush, after which an ending may apply again.
        if not self.client.hexists(f"{self.prefix}meta", "began"):
            return
        self.snapshot = [(key, self.client.pttl(key), self.client.dump(key)) for key in self.client.keys("*")]

    @precondition(lambda self: self.snapshot is not None)
    @rule()
    def fail_over(self):
        self.client.flushdb()
        for key, life, value in self.snapshot:
            self.client.restore(key, max(life, 0), value)
        self.snapshot, self.has_failed_over = None, True

    @invariant()
    def every_job_is_in_exactly_one_place(self):
        client, prefix, live = self.client, self.prefix, self._live()
        keys = collections.defaultdict(list)
        for key in client.keys("*"):
            keys[key.decode().removeprefix(prefix).partition(":")[0]].append(key)

        def gather(kind, read):
            return [member for key in keys[kind] for member in read(key) if not member.startswith(b"\t")]

        ready, scheduled, lined = (gather(kind, lambda key: client.zrange(key, 0, -1)) for kind in _SORTED)
        held = gather("held", client.hkeys)
        blocked = [job for key in keys["barrier"] if (job := client.hget(key, "\tjob"))]
        assert sorted(ready + scheduled + lined + held + blocked) == sorted(live)
        assert sorted(gather("parked", client.hkeys)) == sorted(lined + blocked)

        waiting = {"scheduled": scheduled, "throttled": lined, "blocked": blocked}
        counts = collections.Counter(f"{why}\t{live[key].queue}" for why in waiting for key in waiting[why])
        assert {k.decode(): int(v) for k, v in client.hgetall(f"{prefix}waiting").items()} == counts
        offered = {key.partition(b":offers:")[2] for key in keys["offers"]}
        assert {live[key].queue.encode() for key in ready} | offered <= set(
            client.zrange(f"{prefix}heads", 0, -1)
        )
        assert {*gather("stops", client.hkeys), *gather("slots", client.smembers)} <= set(held)
        assert {*gather("recorded", client.hkeys), *gather("twins", client.smembers)} <= set(live)
        assert {entry.partition(b" ")[2] for entry in client.hvals(f"{prefix}shared")} <= set(live)

        in_lines = collections.Counter((live[key].name, live[key].queue) for key in lined)
        for line in self.run(lines.sizes()):
            assert 0 <= line.ready <= line.waiting
            in_lines[line.task, line.queue] -= line.waiting
        assert not any(in_lines.values())
        by_key = collections.Counter(
            f"{job.name}\t{job.line_key}" for job in map(live.get, lined) if job.line_key
        )
        busiest = client.zrange(f"{prefix}busiest", 0, -1, withscores=True)
        assert {name.decode(): count for name, count in busiest} == by_key

        if not keys["staged"]:
            tokens = {
                token: int(count) for token, count in self.run(tables.read("open")).items() if count != "0"
            }
            assert tokens == collections.Counter(job.payload.decode() for job in live.values())

    def settle_everything(self):
        """Live workers alone, with nobody reaped but the dead, must bring every job to its end."""
        for slot, consumer in enumerate(self.consumers):
            for name in self.client.smembers(f"{self.prefix}crew:worker{slot}") - {consumer.id.encode()}:
                self.run(recover(f"worker{slot}", name))
        for queue in "ab":
            self.pause(queue, False)
        for _ in range(200):
            self.let_a_day_pass()
            for slot, consumer in enumerate(self.consumers):
                for attempt in list(consumer.running):
                    self._end(consumer, attempt, self._finished(attempt.delivery))
                self.exchange(slot, 50)
            if not self.client.exists(f"{self.prefix}jobs", f"{self.prefix}scheduled"):
                return
        raise AssertionError(f"Stranded: {self._live()}")

    def teardown(self):
        self.settle_everything()
        self.every_job_is_in_exactly_one_place()
        for slot in range(len(SERVED)):
            self.exchange(slot, 1)
            self.run(recover(f"worker{slot}", None))
        # The letter of a job that got no verdict is meant to last until someone discards it.
        self.app.discard_sync(*(each for each in self.app.dead_letters_sync() if not each.expires_at))
        lasting = [key.decode() for key in self.client.keys("*") if self.client.pttl(key) == -1]
        assert set(lasting) <= {f"{self.prefix}meta"}, lasting
        self.app.store.link.close()
        self.client.close()


_SORTED = ("ready", "scheduled", "line")
