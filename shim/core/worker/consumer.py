"""One party to the exchange: an asyncio worker, a pool of threads or greenlets, or one process of a pool."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shim.core.errors import PayloadError
from shim.core.logs import log
from shim.core.model.delivery import decode
from shim.core.model.effects import ForgetRuns
from shim.core.model.outcome import Outcome
from shim.core.model.rule import Rule
from shim.core.model.selection import Selection
from shim.core.ops import claims, fleet, lines, queries, transitions
from shim.core.ops.claims import ClaimRule, EncodedOutcome, Exchange, Exchanged, Refusal, Unsettled
from shim.core.ops.history import Written
from shim.core.ops.transitions import BATCH, BATCH_BYTES, Encoded
from shim.core.redis.store import Steps
from shim.core.worker.attempt import Attempt, Host
from shim.core.worker.execute import abandon
from shim.core.worker.history_writer import Journal, entries_of

# `prelude.lua` relies on sleepers looking again within this time.
LONGEST_SLEEP = 10.0
# A burst worker stays for the retries that it caused, if they are this near.
BURST_PATIENCE = 60.0
# Redis hangs up on a longer argument, so an exchange that held one could never be made.
_LONGEST_VALUE = 500 * 2**20
# An exchange takes no further outcome past this many effects, so that it never stalls Redis.
_MOST_EFFECTS = 3 * BATCH


@dataclass(slots=True)
class _Ended:
    """An outcome that waits for an exchange."""

    settlement: EncodedOutcome
    attempt: Attempt | None = None
    size: int = 0
    history: Sequence[Written] = ()


class Consumer:
    """Each method that gives `Steps` may be repeated after a `BrokerError`, and picks up where it was."""

    def __init__(
        self, host: Host, worker: str, id: str, queues: Sequence[str], lease: float, in_order: bool = False
    ) -> None:
        self.id = id
        self.queues = list(queues)
        """The markers to sleep on: its queues, or the name of its selection."""
        self.due_in: float | None = None
        """As of the last exchange, the seconds until a scheduled job is due."""
        self.woken_by: str | None = None
        """None if it has not slept since its last exchange. Otherwise the queue that woke it, or ""."""
        self.running: Iterable[Attempt] = ()
        """A live view of the attempts that go on during an exchange."""
        self._host = host
        self._worker = worker
        self._lease = lease
        self._rule = ClaimRule(in_order, claims.format_plan(host.app.lanes.plan(worker)))
        self._serves = b""
        self._entries, self._entries_of = self.queues, self.queues
        self._turn = 0
        self._revision = host.app.revision
        self._joined_at: int | None = None
        self._ended: deque[_Ended] = deque()
        self._sending: list[_Ended] = []
        self._refused: deque[_Ended] = deque()
        """The outcomes of claims that Redis no longer has."""
        self._request: Exchange | None = None
        self._journal = Journal()
        self._unsent_retries: dict[bytes, float] = {}
        self._exchanged_at = self._retries_until = 0.0
        """By Redis's clock, since a backoff starts only when its outcome gets there."""

    def settle(self, attempt: Attempt, outcome: Outcome) -> None:
        """Keep an outcome for the next exchange."""
        if attempt.disowned:
            log.warning("The outcome of %r is dropped: the job was recovered while it ran", attempt)
            return
        try:
            effects, size = _encode(outcome)
        except Exception as error:
            outcome = abandon(attempt, f"{type(error).__name__}: {error}")
            effects, size = _encode(outcome)
        settlement = EncodedOutcome(attempt.delivery.key, outcome.verb, outcome.detail, effects)
        if self._joined_at is None or attempt.turn <= self._joined_at:
            self._refused.append(_Ended(settlement, attempt, size))
            return
        self._ended.append(ended := _Ended(settlement, attempt, size))
        if outcome.state:
            ended.history = entries_of(attempt, outcome)
            if attempt.earlier_runs:
                effects.insert(0, ForgetRuns(attempt.delivery.id).encode())
            if outcome.state == "retrying" and outcome.delay <= BURST_PATIENCE:
                self._unsent_retries[attempt.delivery.key] = outcome.delay

    @property
    def is_fenced(self) -> bool:
        """After an exchange: whether it found that all this consumer's jobs had been recovered."""
        return self._joined_at is None

    @property
    def unsettled(self) -> bool:
        return bool(self._ended or self._refused) or self._request is not None

    def exchange(self, free: int, last: bool = False) -> Steps[list[Attempt]]:
        """Settle a batch of outcomes, and claim up to `free` jobs. `last` also empties the journal."""
        if self._joined_at is None or self._revision != self._host.app.revision:
            yield from self._publish()
        if self._entries_of is not self.queues:
            yield from self._read_entries()
        if self._joined_at is None:
            yield from claims.join(self._worker, self.id, self._turn, self._lease, self._entries)
            self._joined_at = self._turn
        if self._refused:
            yield from self._salvage()
        if self._request is None:
            self._request = yield from self._next_request(free, last)
        while (reply := (yield from claims.exchange(self._request))) is Refusal.BEHIND:
            yield from self._reconcile()
        sent, self._request, self._sending = self._sending, None, []
        if isinstance(reply, Exchanged):
            self._exchanged_at = reply.now_ms / 1000
            if self._unsent_retries:
                self._expect_retries(sent)
            attempts = self._claimed(reply)
            # A task that was declared during the exchange may have limits that Redis did not know.
            free = free if self._revision == self._host.app.revision else 0
            # A repeated request may have asked for more than is wanted by now.
            for surplus in attempts[free:]:
                self._ended.append(_Ended(EncodedOutcome(surplus.delivery.key, "unclaim"), surplus))
            return attempts[:free]
        log.warning("%s no longer holds its jobs, which were recovered", self.id)
        self._joined_at, self.due_in = None, 0.0
        self._refused += (each for each in (*sent, *self._ended) if each.settlement.effects)
        self._ended.clear()
        # The fence has left the journal for any worker to adopt.
        self._journal.forget()
        self._unsent_retries.clear()
        return []

    def _salvage(self) -> Steps[None]:
        """A flush looks like a recovery, but leaves the jobs with nobody else. Their effects still count."""
        while self._refused:
            attempt, effects = self._refused[0].attempt, self._refused[0].settlement.effects
            if attempt and not attempt.disowned:
                if (yield from claims.apply_if_forgotten(attempt.claim, attempt.claimed_at, effects)):
                    log.warning("Redis was emptied while %r ran. Its outcome is applied anyway", attempt)
                else:
                    log.warning("The outcome of %r is dropped: the job was recovered while it ran", attempt)
            self._refused.popleft()

    def _publish(self) -> Steps[None]:
        """No job may be claimed before its rule is known, even if Redis came back empty or a task is new."""
        app = self._host.app
        revision = app.revision
        if self._revision != revision or not (yield from lines.has_published(self._worker)):
            yield from lines.publish(self._worker, self._lease, app.rules())
        self._revision = revision

    def _read_entries(self) -> Steps[None]:
        """It must know what it serves, to join again if Redis comes back empty."""
        queues = self.queues
        entries = (yield from claims.selected(queues[0])) if claims.is_selection(queues) else queues
        self._entries, self._entries_of = self._entries if entries is None else entries, queues

    def _expect_retries(self, sent: list[_Ended]) -> None:
        for ended in sent:
            if (delay := self._unsent_retries.pop(ended.settlement.key, None)) is not None:
                self._retries_until = max(self._retries_until, self._exchanged_at + delay + 0.1)

    def _reconcile(self) -> Steps[None]:
        """Keep the jobs that are still here, if Redis agrees. The others that it lists count as lost."""
        log.warning("Redis has lost recent writes, as in a failover. Some jobs may run again")
        ended = (each.attempt for each in (*self._sending, *self._ended) if each.attempt)
        attempts = [*ended, *self.running]
        unsettled = [Unsettled(each.delivery.key, each.turn, each.delivery.due) for each in attempts]
        held = yield from claims.reconcile(self.id, self._turn - 1, unsettled)
        for attempt in attempts:
            attempt.disowned |= attempt.delivery.key not in held
        self._ended = deque(each for each in self._ended if not (each.attempt and each.attempt.disowned))

    def _next_request(self, free: int, last: bool) -> Steps[Exchange]:
        batch: list[EncodedOutcome] = []
        history: list[Written] = []
        effects = size = 0
        for ended in self._ended:
            if len(batch) == BATCH or effects > _MOST_EFFECTS or size > BATCH_BYTES:
                break
            batch.append(ended.settlement)
            history += ended.history
            effects, size = effects + len(ended.settlement.effects), size + ended.size
        turn, free = self._turn + 1, min(free, BATCH)
        woken_by, self.woken_by = self.woken_by, None
        journal, moved = self._journal.prepare(history, last)
        note = [EncodedOutcome(b"", "note", effects=[effect.encode() for effect in moved])] if moved else []
        request = yield from claims.prepare_exchange(
            self._worker, self.id, turn, free, woken_by, self._rule, journal, batch + note
        )
        # Up to here an outage may make all this happen again.
        self._journal.commit(history, journal, bool(moved))
        self._turn, self._sending = turn, [self._ended.popleft() for _ in batch]
        return request

    def _claimed(self, reply: Exchanged) -> list[Attempt]:
        self.due_in = None if reply.due_in_ms is None else reply.due_in_ms / 1000
        if reply.serves and reply.serves != self._serves:
            self._serves, self.queues = reply.serves, transitions.parse_queues(reply.serves)
        attempts = []
        for key, record in zip(reply.keys, reply.records, strict=True):
            if delivery := decode(key, record):
                attempts.append(Attempt(self._host, delivery, self.id, self._turn, self._exchanged_at))
                if reply.unadmitted:
                    attempts[-1].must_line_up = key in reply.unadmitted
            else:
                log.error("The record of job %r is corrupt, and is set aside as a dead letter", key)
                corrupt = EncodedOutcome(key, "dead_letter", "Corrupt: its record cannot be read")
                self._ended.append(_Ended(corrupt))
        return attempts

    def rest_for(self) -> float:
        """How long to go without an exchange, if nothing wakes this consumer."""
        return LONGEST_SLEEP if self.due_in is None else min(self.due_in, LONGEST_SLEEP)

    def sleep(self, seconds: float) -> Steps[None]:
        self.woken_by = yield from claims.sleep(self.id, self.queues, seconds)

    def is_drained(self) -> Steps[bool]:
        """For a burst worker with nothing running: whether nothing is left that it should wait for."""
        if self.due_in == 0 or (self.due_in and self._exchanged_at + self.due_in <= self._retries_until):
            return False
        yield from self._read_entries()
        served = Selection(self._entries)
        # Reaping takes a lease, so a fleet of burst workers would otherwise never recover a dead one's jobs.
        for worker in (yield from fleet.lapsed()):
            if any(job.delivery.queue in served for job in (yield from queries.running(worker))):
                return False
        sizes = yield from queries.sizes()
        left = {queue: size.ready + size.throttled for queue, size in sizes.items() if not size.paused}
        if any(count for queue, count in left.items() if queue in served):
            rules = self._host.app.rules()
            for line in (yield from lines.sizes()):
                if line.queue in left:
                    left[line.queue] -= line.waiting - _worth_waiting_for(line, rules.get(line.task))
        return not any(count > 0 for queue, count in left.items() if queue in served)


def _worth_waiting_for(line: lines.LineSize, rule: Rule | None) -> int:
    """A burst worker waits for a limit, but not for an unknown task or behind an ordered job's delay."""
    if rule is None:
        return 0
    has_rate = rule.rate.starts or rule.total_rate.starts or rule.worker_rate.starts
    return line.ready if rule.is_ordered and not has_rate else line.waiting


def _encode(outcome: Outcome) -> tuple[list[Encoded], int]:
    """The effects and their size. What Redis could never take fails here, and not in every exchange."""
    effects, size = [effect.encode() for effect in outcome.effects], 0
    for line, blob in effects:
        if len(blob) > _LONGEST_VALUE:
            raise PayloadError(f"A value of {len(blob):,} bytes is more than Redis takes.")
        size += len(line.encode()) + len(blob)
    return effects, size
