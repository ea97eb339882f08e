"""One party to the exchange: an asyncio worker, or one slot of a pool. Both loops share it."""

import logging
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain

from shim.core import queries, transitions
from shim.core.delivery import decode
from shim.core.durations import milliseconds
from shim.core.errors import PayloadError
from shim.core.store import Argument, Command, Key, Script, Steps
from shim.core.transitions import BATCH, BATCH_BYTES, Encoded
from shim.core.worker.attempt import Attempt, Host
from shim.core.worker.execute import abandon
from shim.core.worker.journal import Journal
from shim.core.worker.outcome import Outcome

# `prelude.lua` relies on sleepers looking again within this time.
LONGEST_SLEEP = 10.0
# A burst worker stays for the retries that it caused, if they are this near.
BURST_PATIENCE = 60.0
# Redis hangs up on a longer argument, so an exchange that held one could never be made.
_LONGEST_VALUE = 500 * 2**20

_Ended = tuple[bytes, str, list[Encoded], int, Attempt | None]
"""A key, its verb, its effects and their size, and the attempt if there was one."""

log = logging.getLogger("shim.worker")


class Consumer:
    """Each method that gives `Steps` may be repeated after a `BrokerError`, and picks up where it was."""

    def __init__(self, host: Host, worker: str, id: str, queues: Sequence[str], lease: float) -> None:
        self.id = id
        self.queues = list(queues)
        self.due_in: float | None = None
        """As of the last exchange, the seconds until a scheduled job is due."""
        self.woken_by = ""
        self.running: Iterable[Attempt] = ()
        """A live view of the attempts that go on during an exchange."""
        self._host = host
        self._worker = worker
        self._lease = lease
        self._serves = b""
        self._turn = 0
        self._joined_at: int | None = None
        self._ended: deque[_Ended] = deque()
        self._sending: list[_Ended] = []
        self._request: list[Argument] | None = None
        self._journal = Journal(id)
        self._unsent_retries: dict[bytes, float] = {}
        self._exchanged_at = self._retries_until = 0.0
        """By Redis's clock, since a backoff starts only when its outcome gets there."""

    def settle(self, attempt: Attempt, outcome: Outcome) -> None:
        """Keep an outcome for the next exchange."""
        if self._joined_at is None or attempt.turn <= self._joined_at or attempt.disowned:
            log.warning("The outcome of %r is dropped: the job was recovered while it ran", attempt)
            return
        try:
            effects, size = _encode(outcome)
        except Exception as error:
            outcome = abandon(attempt, f"{type(error).__name__}: {error}")
            effects, size = _encode(outcome)
        self._ended.append((attempt.delivery.key, outcome.verb, effects, size, attempt))
        if outcome.state:
            self._journal.add(attempt, outcome)
            if outcome.state == "retrying" and outcome.delay <= BURST_PATIENCE:
                self._unsent_retries[attempt.delivery.key] = outcome.delay

    @property
    def unsettled(self) -> bool:
        return bool(self._ended) or self._request is not None

    def exchange(self, free: int, last: bool = False) -> Steps[list[Attempt]]:
        """Settle a batch of outcomes, and claim up to `free` jobs. `last` also empties the journal."""
        if self._joined_at is None:
            # With the plan, since a worker that was given up is off the roster until its next renewal.
            serves = transitions.between_tabs(self.queues) + self._host.app.lanes.plan(self._worker)
            yield Script("join", (self._worker, self.id, self._turn, milliseconds(self._lease), serves))
            self._joined_at = self._turn
        if self._request is None:
            self._request = yield from self._next_request(free, last)
        while (reply := (yield Script("exchange", self._request))) == 0:
            yield from self._reconcile()
        sent, self._request, self._sending = self._sending, None, []
        if reply is not None:
            self._exchanged_at = reply[0] / 1000
            if self._unsent_retries:
                self._expect_retries(sent)
            attempts = self._claimed(*reply)
            # A repeated request may have asked for more than is wanted by now.
            while len(attempts) > free:
                self._ended.append((attempts[-1].delivery.key, "unclaim\t", [], 0, attempts.pop()))
            return attempts
        log.warning("%s no longer holds its jobs, which were recovered", self.id)
        self._joined_at, self.due_in = None, 0.0
        self._ended.clear()
        self._unsent_retries.clear()
        return []

    def _expect_retries(self, sent: list[_Ended]) -> None:
        for key, *_ in sent:
            if (delay := self._unsent_retries.pop(key, None)) is not None:
                self._retries_until = max(self._retries_until, self._exchanged_at + delay + 0.1)

    def _reconcile(self) -> Steps[None]:
        """Keep the jobs that are still here, if Redis agrees. The others that it lists count as lost."""
        log.warning("Redis has lost recent writes, as in a failover. Some jobs may run again")
        ended = (attempt for *_, attempt in (*self._sending, *self._ended) if attempt)
        attempts = [*ended, *self.running]
        claims: Iterable[Sequence[Argument]] = (
            (each.delivery.key, each.turn, round(each.delivery.due * 1000)) for each in attempts
        )
        held = yield Script("reconcile", (self.id, self._turn - 1, *chain.from_iterable(claims)))
        for attempt in attempts:
            attempt.disowned |= attempt.delivery.key not in held
        self._ended = deque(each for each in self._ended if not (each[-1] and each[-1].disowned))

    def _next_request(self, free: int, last: bool) -> Steps[list[Argument]]:
        due_in = self._journal.due_in()
        if due_in == 0 or (last and due_in is not None):
            self._ended.append(
                (b"\t", "note", [effect.encode() for effect in self._journal.drain()], 0, None)
            )
        outcomes: list[Argument] = []
        taken = total = 0
        for key, verb, effects, size, _ in list(self._ended):
            if taken == BATCH or len(outcomes) > 6 * BATCH or total > BATCH_BYTES:
                break
            args = effects[0] if len(effects) == 1 else (yield from transitions.fit(effects))[0]
            outcomes += (key, verb, len(args) // 2, *args)
            taken, total = taken + 1, total + size
        self._sending = [self._ended.popleft() for _ in range(taken)]
        self._turn += 1
        woken_by, self.woken_by = self.woken_by, ""
        return [self.id, self._turn, min(free, BATCH), woken_by, *outcomes]

    def _claimed(
        self, now: int, due_in: int, serves: bytes, keys: list[bytes], records: list[bytes]
    ) -> list[Attempt]:
        self.due_in = None if due_in < 0 else due_in / 1000
        if serves and serves != self._serves:
            self._serves, self.queues = serves, serves.decode().split("\t")[1:-1]
        attempts = []
        for key, record in zip(keys, records, strict=True):
            if delivery := decode(key, record):
                attempts.append(Attempt(self._host, delivery, self.id, self._turn, now / 1000))
            else:
                log.error("The record of job %r is corrupt, and is set aside as a dead letter", key)
                self._ended.append((key, "bury\tCorrupt: its record cannot be read", [], 0, None))
        return attempts

    def rest_for(self) -> float:
        """How long to go without an exchange, if nothing wakes this consumer."""
        return min(wait for wait in (LONGEST_SLEEP, self.due_in, self._journal.due_in()) if wait is not None)

    def sleep(self, seconds: float) -> Steps[None]:
        """Block on the wake-up markers, never on a job: a marker that is lost costs only time."""
        markers = [Key(f"wake:{name}") for name in (f"\t{self.id}", *self.queues)]
        popped = yield Command(("BZPOPMIN", *markers, f"{seconds:.3f}"), seconds)
        name = popped[0].decode().removeprefix(f"{self._host.app.store.prefix}wake:") if popped else "\t"
        self.woken_by = name

    def is_drained(self) -> Steps[bool]:
        """For a burst worker with nothing running: whether nothing is left that it should wait for."""
        if self.due_in == 0 or (self.due_in and self._exchanged_at + self.due_in <= self._retries_until):
            return False
        # Reaping takes a lease, so a fleet of burst workers would otherwise never recover a dead one's jobs.
        for worker, lease_left, _ in (yield Script("roster")):
            held = (yield from queries.running(worker)) if lease_left <= 0 else []
            if any(job.delivery.queue in self.queues for job in held):
                return False
        sizes = yield from queries.sizes()
        served = (sizes[queue] for queue in self.queues if queue in sizes)
        return not any((size.ready or size.throttled) and not size.paused for size in served)


def _encode(outcome: Outcome) -> tuple[list[Encoded], int]:
    """The effects and their size. What Redis could never take fails here, and not in every exchange."""
    effects, size = [effect.encode() for effect in outcome.effects], 0
    for line, blob in effects:
        if len(blob) > _LONGEST_VALUE:
            raise PayloadError(f"A value of {len(blob):,} bytes is more than Redis takes.")
        size += len(line.encode()) + len(blob)
    return effects, size
